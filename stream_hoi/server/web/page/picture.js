// One camera's live picture, with its boxes, its zones and whether it is live at all.

import { poll } from "./api.js";
import { boxesOf } from "./boxes.js";
import { element, fromTemplate, repeat, setText } from "./dom.js";
import { counted } from "./format.js";
import { server } from "./server.js";

const CONNECTING = "Not connected yet.";

/** `state` is live, waiting or down. */
export function statusOf(camera) {
  if (server.failure) return { state: "down", word: "No server", detail: server.failure };
  if (camera.fault === CONNECTING) return { state: "waiting", word: "Connecting", detail: "Connecting…" };
  if (camera.fault) return { state: "down", word: "Offline", detail: camera.fault };
  const rate = server.rate(camera);
  const facts = [
    rate !== null && `${rate.toFixed(1)} fps`,
    `${Math.round(1000 * camera.delay)} ms behind`,
    camera.reconnects && `reconnected ${camera.reconnects}×`,
    camera.damaged && counted(camera.damaged, "damaged packet"),
  ];
  return { state: "live", word: camera.is_upload ? "Looping" : "Live", detail: facts.filter(Boolean).join(" · ") };
}

export function polygon(points) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", "polygon");
  made.setAttribute("points", points.join(" "));
  return made;
}

export class LivePicture {
  /** The result that is shown. */
  result = null;
  isLive = false;
  #isVisible = true;
  #zones = "";

  /** `onReadings` is given each phrase's score and threshold, by its text, as they come. */
  constructor(name, onReadings, { offScreen = false } = {}) {
    Object.assign(this, { name, onReadings, parts: fromTemplate("picture") });
    this.root = this.parts.root;
    const observer = new IntersectionObserver((entries) => (this.#isVisible = offScreen || entries.at(-1).isIntersecting));
    observer.observe(this.root);
    repeat(this.root, 120, () => this.#fetch()).then(() => observer.disconnect());
  }

  update(camera) {
    const { state, detail } = statusOf(camera);
    this.isLive = state === "live";
    this.root.dataset.state = state;
    setText(this.parts.message, this.isLive ? "" : detail);
    if (!this.isLive) {
      this.result = null;
      this.parts.boxes.replaceChildren();
    }
    this.#showZones(camera.settings.zones ?? {});
  }

  #showZones(zones) {
    if (this.#zones === JSON.stringify(zones)) return;
    this.#zones = JSON.stringify(zones);
    this.parts.zones.replaceChildren(...Object.values(zones).map(polygon));
    const names = Object.entries(zones).map(([name, points]) => {
      const made = element("span", {}, name);
      const middle = (axis) => `${(100 * points.reduce((sum, point) => sum + point[axis], 0)) / points.length}%`;
      Object.assign(made.style, { left: middle(0), top: middle(1) });
      return made;
    });
    this.parts.zoneNames.replaceChildren(...names);
  }

  async #fetch() {
    if (!this.#isVisible || !this.isLive) return;
    const result = await poll("picture", { name: this.name, has: this.result?.frame ?? "" });
    if (!result) return;
    this.parts.image.src = `data:image/jpeg;base64,${result.jpeg}`;
    await this.parts.image.decode().catch(() => {});
    if (!this.isLive) return;
    this.result = result;
    this.root.style.setProperty("--ratio", result.width / result.height);
    this.parts.boxes.replaceChildren(...boxesOf(result));
    this.onReadings(new Map(result.readings.map((reading) => [reading.query, reading])));
  }
}

// One camera's view: its picture, phrases, zones, connection and latest events.

import { call } from "./api.js";
import { fromTemplate, setText, setValue } from "./dom.js";
import { LatestEvents } from "./events.js";
import { openMissed } from "./missed.js";
import { PhraseList } from "./phrases.js";
import { LivePicture, statusOf } from "./picture.js";
import { linkTo } from "./route.js";
import { server } from "./server.js";
import { attempt, toast } from "./toasts.js";
import { ZoneEditor } from "./zones.js";

/** It differs whenever the details need fetching again. */
const versionOf = (camera) => JSON.stringify([camera.settings, camera.address, camera.first_phrases, camera.phrases, camera.refused]);

export class CameraView {
  /** What the server last said of it. */
  details = null;
  #queue = Promise.resolve();
  #pending = 0;

  constructor({ name = "" }) {
    const parts = (this.parts = fromTemplate("camera-view"));
    this.root = parts.root;
    this.title = this.name = parts.name.textContent = name;
    const edit = (changes) => this.#send("PATCH", "camera", changes);
    this.phrases = new PhraseList(name, edit);
    this.picture = new LivePicture(name, (readings) => this.phrases.showReadings(readings), { offScreen: true });
    this.zones = new ZoneEditor(this.picture.root, edit);
    this.events = new LatestEvents(parts.events, { camera: name, limit: 4 });
    parts.frame.append(this.picture.root);
    parts.phrases.replaceWith(this.phrases.root);
    parts.zones.replaceWith(this.zones.root);
    parts.history.href = parts.stored.href = linkTo("history", { camera: name });
    parts.missed.onclick = () => openMissed(name);
    parts.connection.onsubmit = (event) => this.#saveConnection(event);
    parts.reset.onclick = () => this.#reset();
    parts.remove.onclick = () => this.#remove();
  }

  update() {
    const { parts } = this;
    const camera = server.camera(this.name);
    parts.gone.hidden = Boolean(camera) || !server.state;
    parts.content.hidden = parts.status.hidden = parts.missed.hidden = !camera;
    if (!camera) return;
    const { state, word, detail } = statusOf(camera);
    parts.status.dataset.state = state;
    setText(parts.status, word);
    setText(parts.health, state === "live" ? detail : "");
    setText(parts.notice, camera.notice);
    this.picture.update(camera);
    if (state !== "live") this.phrases.showReadings(new Map());
    const isOld = !this.details || versionOf(camera) !== versionOf(this.details);
    if (isOld && !this.#pending && !server.failure) this.#send("GET", "camera").catch(() => {});
  }

  /** Calls go one at a time, so that they apply, and their answers are shown, in the user's order. */
  #send(method, path, body) {
    this.#pending += 1;
    const sent = this.#queue.then(() => call(method, path, { name: this.name }, body));
    const shown = sent.then((details) => this.#show(details)).finally(() => (this.#pending -= 1));
    this.#queue = shown.catch(() => {});
    return shown;
  }

  #show(details) {
    const { parts } = this;
    this.details = details;
    this.picture.update(details);
    this.phrases.update(details);
    this.zones.update(details);
    parts.urlField.hidden = details.is_upload;
    setValue(parts.url, details.is_address_whole ? details.address : "");
    parts.url.placeholder = details.address;
    setText(parts.urlHint, urlHint(details));
    setValue(parts.fps, String(details.settings.fps ?? ""));
    setValue(parts.threshold, String(details.settings.threshold ?? ""));
    parts.reset.hidden = !details.is_changed;
    parts.origin.hidden = !details.is_configured;
    return details;
  }

  async #saveConnection(event) {
    event.preventDefault();
    const { url, fps, threshold, problem } = this.parts;
    const changed = [url, fps, threshold].filter((field) => field.value !== field.defaultValue);
    const sent = new Map(changed.map((field) => [field, field.value]));
    const read = (field) => (field === url ? field.value : field.value === "" ? null : field.valueAsNumber);
    problem.textContent = "";
    try {
      await this.#send("PATCH", "camera", Object.fromEntries(changed.map((field) => [field.name, read(field)])));
    } catch (error) {
      problem.textContent = error.message;
      return;
    }
    // This also takes a typed password off the screen.
    for (const [field, value] of sent) if (field.value === value) field.value = field.defaultValue;
    toast("Saved.");
  }

  #reset() {
    if (!confirm(`Undo every change to ${this.name}, its phrases and zones included?`)) return;
    attempt(() => this.#send("POST", "camera/reset"));
  }

  #remove() {
    if (!confirm(`Remove ${this.name}? Its events stay in the history.`)) return;
    attempt(async () => {
      await call("DELETE", "camera", { name: this.name });
      await server.refresh();
      location.hash = linkTo("live");
    });
  }
}

function urlHint({ has_login, is_address_whole }) {
  const hints = [
    !is_address_whole && "To change it, type the whole of the new URL.",
    has_login && "Its login is hidden, and is kept while the host stays the same. For a new one, put user:password@ before the host.",
  ];
  return hints.filter(Boolean).join(" ");
}

// The live view: every camera, the form that adds one, and the latest events.

import { call } from "./api.js";
import { KeyedList, button, element, fromTemplate, onEntry, setText } from "./dom.js";
import { LatestEvents } from "./events.js";
import { counted, label, score } from "./format.js";
import { openMissed } from "./missed.js";
import { LivePicture, statusOf } from "./picture.js";
import { linkTo } from "./route.js";
import { server } from "./server.js";
import { attempt } from "./toasts.js";
import { uploadVideos } from "./uploads.js";

export class LiveView {
  title = "Live";

  constructor() {
    const parts = (this.parts = fromTemplate("live-view"));
    this.root = parts.root;
    this.cards = new KeyedList(parts.cameras, (camera) => camera.name, (camera) => new CameraCard(camera.name));
    this.removed = new KeyedList(parts.removed, (name) => name, removedRow);
    this.events = new LatestEvents(parts.events);
    onEntry(parts.add, parts.problem, async ({ name, url }) => {
      await call("POST", "camera", { name }, { url });
      await server.refresh();
    });
    parts.files.onchange = () => {
      uploadVideos([...parts.files.files]);
      parts.files.value = "";
    };
  }

  update() {
    if (!server.state) return;
    this.cards.show(server.state.cameras);
    this.removed.show(server.state.removed);
    this.parts.empty.hidden = server.state.cameras.length > 0;
  }
}

function removedRow(name) {
  const restore = () => attempt(() => call("POST", "camera/reset", { name }).then(() => server.refresh()));
  const text = element("span", {}, `${name} is in the server's configuration, but was removed.`);
  return { root: element("li", {}, text, button("Restore", restore)), update() {} };
}

class CameraCard {
  constructor(name) {
    const parts = (this.parts = fromTemplate("camera-card"));
    this.root = parts.root;
    this.phrases = new KeyedList(parts.phrases, (text) => text, (text) => new PhraseScore(text));
    this.picture = new LivePicture(name, (readings) => this.#showReadings(readings));
    parts.frame.append(this.picture.root);
    parts.name.textContent = name;
    parts.name.href = parts.frame.href = parts.settings.href = linkTo("camera", { name });
    parts.missed.onclick = () => openMissed(name);
  }

  update(camera) {
    const { parts } = this;
    const { state, word, detail } = statusOf(camera);
    parts.status.dataset.state = state;
    setText(parts.status, word);
    setText(parts.health, state === "live" ? detail : "");
    this.phrases.show(camera.first_phrases);
    const more = camera.phrases - camera.first_phrases.length;
    setText(parts.more, more ? `and ${counted(more, "more phrase")}` : camera.phrases ? "" : "It looks for nothing. Give it a phrase in its settings.");
    const refused = camera.refused ? `${counted(camera.refused, "phrase")} cannot be watched. Its settings say why.` : "";
    setText(parts.problem, `${refused} ${camera.notice}`.trim());
    this.picture.update(camera);
    if (state !== "live") this.#showReadings(new Map());
  }

  #showReadings(readings) {
    for (const [text, view] of this.phrases.views) view.showReading(readings.get(text));
  }
}

class PhraseScore {
  constructor(text) {
    this.parts = fromTemplate("phrase-score");
    this.root = this.parts.root;
    this.parts.text.textContent = label(text);
  }

  update() {}

  showReading(reading) {
    setText(this.parts.score, reading ? score(reading.score) : "–");
    this.root.classList.toggle("over", Boolean(reading) && reading.score >= reading.threshold);
    this.root.style.setProperty("--score", reading?.score ?? 0);
    this.root.style.setProperty("--threshold", reading?.threshold ?? -1);
  }
}

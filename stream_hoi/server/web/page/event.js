// One event, open over any view: its clip, its best frame, its facts and its mark.

import { get, urlOf } from "./api.js";
import { ClipPlayer } from "./clip.js";
import { partsOf, repeat, setText } from "./dom.js";
import { showSnapshot } from "./events.js";
import { fullMoment, label, lasted, score } from "./format.js";
import { connectVerdicts, markEvent, onMarkChange, showVerdict, undoMark } from "./marks.js";
import { linkTo, setParameters } from "./route.js";

function markText(mark) {
  if (!mark) return "None";
  return `Marked ${mark.verdict}. ${mark.problem || `With this phrase's marks it now scores ${score(mark.corrected_score)}.`}`;
}

class EventDialog {
  #id = "";
  #event = null;
  #list = null;
  #player = null;
  #marksSeen = 0;

  constructor(root) {
    const parts = (this.parts = partsOf(root));
    connectVerdicts(parts, () => this.#event);
    parts.previous.onclick = () => this.#step(-1);
    parts.next.onclick = () => this.#step(1);
    parts.close.onclick = () => root.close();
    root.addEventListener("click", (event) => event.target === root && event.detail < 2 && root.close());
    root.onclose = () => this.#id && !root.open && setParameters({ event: "" }, { replace: true });
    document.addEventListener("keydown", (event) => root.open && this.#press(event));
    onMarkChange(root, ({ start_id, mark }) => {
      this.#marksSeen += 1;
      if (start_id === this.#event?.start_id) this.#show({ ...this.#event, mark });
    });
    repeat(root, 2000, () => this.#id && this.#load());
  }

  /** Open the event with this id, or with none close. The arrows go through `list`. */
  show(id = "", list = null) {
    const { parts } = this;
    this.#list = list;
    if (id === this.#id) return;
    this.#id = id;
    this.#event = null;
    this.#player?.close();
    this.#player = null;
    if (!id) return parts.root.close();
    parts.previous.hidden = parts.next.hidden = !list;
    parts.content.hidden = true;
    parts.phrase.textContent = "Event";
    parts.problem.textContent = parts.noClip.textContent = "";
    if (!parts.root.open) parts.root.showModal();
    const listed = list?.items.find((event) => String(event.start_id) === id);
    if (listed) this.#show(listed);
    this.#load();
  }

  async #load() {
    const [id, marksSeen] = [this.#id, this.#marksSeen];
    const event = await get(`events/${Number(id)}`).catch((error) => error);
    if (id !== this.#id || marksSeen !== this.#marksSeen) return;
    setText(this.parts.problem, event instanceof Error ? event.message : "");
    if (!(event instanceof Error)) this.#show(event);
  }

  #show(event) {
    const { parts } = this;
    this.#event = event;
    parts.content.hidden = false;
    setText(parts.phrase, label(event.query));
    setText(parts.camera, event.camera);
    parts.camera.href = linkTo("camera", { name: event.camera });
    setText(parts.when, fullMoment(event.started));
    setText(parts.lasted, lasted(event));
    setText(parts.score, score(event.score));
    setText(parts.mark, markText(event.mark));
    showVerdict(parts, event.mark);
    showSnapshot(parts.image, event);
    parts.frame.href = parts.image.src;
    parts.download.hidden = !event.has_clip;
    Object.assign(parts.download, { href: urlOf(`clips/${event.start_id}`), download: `event-${event.start_id}.mp4` });
    if (this.#player) return;
    const isRecent = (event.ended ?? Infinity) > Date.now() / 1000 - 15;
    setText(parts.noClip, event.has_clip ? "" : isRecent ? "It has no clip yet." : "It has no clip.");
    if (!event.has_clip) return;
    this.#player = new ClipPlayer(event, () => {
      this.#player.close();
      setText(parts.noClip, "This browser cannot play its clip. Download it instead.");
    });
    parts.media.prepend(this.#player.root);
  }

  async #step(step) {
    const id = await this.#list?.neighbour(Number(this.#id), step);
    if (id) setParameters({ event: id }, { replace: true });
  }

  #press(press) {
    if (press.ctrlKey || press.metaKey || press.altKey || !this.#event) return;
    const { start_id, mark } = this.#event;
    const actions = new Map([
      ["r", () => press.repeat || markEvent(start_id, "right")],
      ["w", () => press.repeat || markEvent(start_id, "wrong")],
      ["u", () => press.repeat || (mark && undoMark(mark))],
      ["arrowleft", () => this.#step(-1)],
      ["arrowright", () => this.#step(1)],
    ]);
    const action = actions.get(press.key.toLowerCase());
    if (!action || (press.key.startsWith("Arrow") && press.target.matches("video"))) return;
    press.preventDefault();
    action();
  }
}

export const eventDialog = new EventDialog(document.getElementById("event"));

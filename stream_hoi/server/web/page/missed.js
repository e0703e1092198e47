// Marking a moment as missed: when it was, who it was, and which phrase was true.

import { call, get } from "./api.js";
import { element, partsOf, setOptions } from "./dom.js";
import { place } from "./boxes.js";
import { label } from "./format.js";
import { announce } from "./marks.js";
import { attempt, toast } from "./toasts.js";

const TIME_TO_CHOOSE = 20; // Seconds. The oldest moments would be forgotten before they were marked.

class MissedDialog {
  #camera = "";
  /** When it was opened, by the server's clock. */
  #opened = 0;
  #moment = null;
  #box = null;
  #asked = 0;

  constructor(root) {
    const parts = (this.parts = partsOf(root));
    parts.close.onclick = () => root.close();
    parts.when.oninput = () => this.#seek();
    parts.image.onload = () => parts.picture.style.setProperty("--ratio", parts.image.naturalWidth / parts.image.naturalHeight);
    parts.form.onsubmit = (event) => {
      event.preventDefault();
      this.#mark();
    };
    addEventListener("hashchange", () => root.close());
  }

  async open(name) {
    const { parts } = this;
    const [moment, { list }] = await Promise.all([get("camera/moment", { name }), get("camera", { name })]);
    const phrases = list.filter((phrase) => !phrase.refusal).map(({ text }) => [text, label(text)]);
    if (!phrases.length) throw new Error(`${name} looks for nothing. Give it a phrase first.`);
    const last = phrases.find(([text]) => text === parts.phrase.value);
    setOptions(parts.phrase, phrases, (last ?? phrases[0])[0]);
    [this.#camera, this.#opened] = [name, moment.time];
    this.#asked += 1;
    parts.camera.textContent = name;
    parts.when.min = Math.round(moment.oldest - moment.time) + TIME_TO_CHOOSE;
    parts.when.value = 0;
    this.#showTime();
    this.#show(moment);
    parts.root.showModal();
  }

  async #seek() {
    const number = ++this.#asked;
    const time = this.#opened + this.parts.when.valueAsNumber;
    this.#showTime();
    this.parts.mark.disabled = true;
    const moment = await get("camera/moment", { name: this.#camera, time }).catch((error) => ({ failure: error.message }));
    if (number === this.#asked) this.#show(moment);
  }

  #showTime() {
    const { when, time } = this.parts;
    time.textContent = when.valueAsNumber ? `${-when.valueAsNumber} s before you opened this` : "when you opened this";
  }

  #show(moment) {
    const { parts } = this;
    this.#moment = moment;
    this.#box = null;
    parts.problem.textContent = "";
    parts.mark.disabled = parts.image.hidden = !moment.jpeg;
    const why = moment.time < moment.oldest ? "The camera no longer remembers that time." : "Nobody was seen at that time. Try another.";
    parts.message.textContent = moment.jpeg ? "" : (moment.failure ?? why);
    if (moment.jpeg) parts.image.src = `data:image/jpeg;base64,${moment.jpeg}`;
    const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
    const boxes = (moment.boxes ?? []).toSorted((a, b) => area(b) - area(a)); // Small ones on top.
    parts.people.replaceChildren(...boxes.map((box, index) => this.#choice(box, index)));
    parts.who.hidden = boxes.length < 2;
  }

  #choice(box, index) {
    const made = element("button", { type: "button", className: "choice", ariaLabel: `Person ${index + 1}`, ariaPressed: false });
    place(made, box);
    made.onclick = () => {
      this.#box = this.#box === box ? null : box;
      for (const other of this.parts.people.children) other.ariaPressed = other === made && this.#box !== null;
    };
    return made;
  }

  async #mark() {
    const { parts } = this;
    parts.mark.disabled = true;
    try {
      const body = { query: parts.phrase.value, time: this.#moment.time, box: this.#box };
      const mark = await call("POST", "camera/missed", { name: this.#camera }, body);
      announce(0, mark);
      parts.root.close();
      toast(`Marked as missed: ${label(mark.query)}. ${mark.problem}`, () => call("DELETE", `marks/${mark.id}`).then(() => announce(0, null)));
    } catch (error) {
      parts.problem.textContent = error.message;
      parts.mark.disabled = false;
    }
  }
}

const dialog = new MissedDialog(document.getElementById("missed"));

export const openMissed = (camera) => attempt(() => dialog.open(camera));

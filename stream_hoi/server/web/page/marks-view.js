// Every mark, the newest first, each with the picture that it teaches from.

import { poll, urlOf } from "./api.js";
import { place } from "./boxes.js";
import { KeyedList, fromTemplate, repeat, setText } from "./dom.js";
import { eventLink } from "./events.js";
import { counted, label, moment, score } from "./format.js";
import { onMarkChange, undoMark } from "./marks.js";

const PAGE = 48;

export class MarksView {
  title = "Marks";
  #limit = PAGE;
  #asked = 0;

  constructor() {
    const parts = (this.parts = fromTemplate("marks-view"));
    this.root = parts.root;
    this.cards = new KeyedList(parts.marks, (mark) => mark.id, (mark) => new MarkCard(mark));
    parts.more.onclick = () => {
      this.#limit += PAGE;
      this.#load();
    };
    onMarkChange(this.root, () => this.#load());
    repeat(this.root, 10_000, () => this.#load());
  }

  async #load() {
    const number = ++this.#asked;
    const found = await poll("marks", { limit: this.#limit });
    if (!found || number !== this.#asked) return;
    const { marks, total } = found;
    this.cards.show(marks);
    setText(this.parts.count, `${marks.length < total ? `${marks.length} of ` : ""}${counted(total, "mark")}`);
    this.parts.summary.hidden = !total;
    this.parts.none.hidden = total > 0;
    this.parts.more.hidden = marks.length === total;
  }
}

class MarkCard {
  constructor(mark) {
    const parts = (this.parts = fromTemplate("mark-card"));
    this.root = parts.root;
    parts.image.onload = () => parts.picture.style.setProperty("--ratio", parts.image.naturalWidth / parts.image.naturalHeight);
    parts.image.src = urlOf(`marks/${mark.id}/picture`);
    place(parts.box, mark.box);
    if (mark.event) parts.link.href = eventLink(mark.event);
    else Object.assign(parts.link, { href: parts.image.src, target: "_blank" });
    this.root.dataset.verdict = parts.verdict.textContent = mark.verdict;
    parts.phrase.textContent = label(mark.query);
    parts.undo.onclick = () => undoMark(mark);
  }

  update(mark) {
    const { parts } = this;
    setText(parts.about, `${mark.camera || "A picture"} · ${moment(mark.time)}`);
    setText(parts.scores, mark.problem ? `Score ${score(mark.score)}` : `Score ${score(mark.score)}, now ${score(mark.corrected_score)}`);
    setText(parts.problem, mark.problem);
  }
}

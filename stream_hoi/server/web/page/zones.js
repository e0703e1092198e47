// A camera's zones: their list, and drawing one on the picture.

import { KeyedList, button, element, fromTemplate, setText } from "./dom.js";
import { counted } from "./format.js";
import { polygon } from "./picture.js";
import { attempt } from "./toasts.js";

const SNAP = 0.02; // A corner this near an edge goes onto it, since many people's boxes end there.
const STEP = 0.01;
const ARROWS = { ArrowLeft: [-STEP, 0], ArrowRight: [STEP, 0], ArrowUp: [0, -STEP], ArrowDown: [0, STEP] };
const RECTANGLE = [[0.25, 0.4], [0.75, 0.4], [0.75, 1], [0.25, 1]];

const within = (value) => Number(Math.min(Math.max(value, 0), 1).toFixed(3));
const snapped = (value) => (value < SNAP ? 0 : value > 1 - SNAP ? 1 : within(value));

export class ZoneEditor {
  #details = null;
  /** The name of the zone that is being changed, or "" for a new one. */
  #editing = "";

  constructor(picture, edit) {
    const parts = (this.parts = fromTemplate("zone-list"));
    Object.assign(this, { root: parts.root, picture, edit });
    this.rows = new KeyedList(parts.rows, (name) => name, (name) => this.#row(name));
    this.sketch = new Sketch((points) => (parts.undo.disabled = !points.length));
    parts.draw.onclick = () => this.#begin("");
    parts.undo.onclick = () => this.sketch.show(this.sketch.points.slice(0, -1));
    parts.rectangle.onclick = () => this.sketch.show(RECTANGLE);
    parts.cancel.onclick = () => this.#end();
    parts.form.onsubmit = (event) => {
      event.preventDefault();
      this.#save().catch((error) => (parts.problem.textContent = error.message));
    };
  }

  update(details) {
    this.#details = details;
    const names = Object.keys(this.#zones);
    this.rows.show(names);
    this.parts.none.hidden = names.length > 0 || !this.parts.form.hidden;
  }

  get #zones() {
    return this.#details.settings.zones ?? {};
  }

  /** The rules that move every phrase from one zone to another. Null is the whole picture. */
  #moved(from, to) {
    const phrases = this.#details.list.filter((phrase) => phrase.zone === from);
    return Object.fromEntries(phrases.map((phrase) => [phrase.text, { zone: to }]));
  }

  #row(name) {
    const use = element("small");
    const actions = [button("Edit", () => this.#begin(name), "plain"), button("Delete", () => this.#delete(name), "plain danger")];
    const update = () => {
      const count = Object.keys(this.#moved(name, null)).length;
      setText(use, count ? `used by ${counted(count, "phrase")}` : "not used yet: choose it under a phrase");
    };
    return { root: element("li", {}, element("span", {}, element("strong", {}, name), " ", use), ...actions), update };
  }

  #begin(name) {
    const { parts } = this;
    this.#editing = parts.name.value = name;
    parts.problem.textContent = "";
    parts.forAll.checked = !Object.keys(this.#zones).length;
    parts.form.hidden = false;
    parts.draw.hidden = parts.rows.hidden = parts.none.hidden = true;
    this.sketch.show(name ? this.#zones[name] : []);
    this.picture.append(this.sketch.root);
    this.picture.scrollIntoView({ block: "nearest" });
  }

  #end() {
    this.parts.form.hidden = true;
    this.parts.draw.hidden = this.parts.rows.hidden = false;
    this.sketch.root.remove();
    this.update(this.#details);
  }

  async #save() {
    const [name, old, { points }] = [this.parts.name.value.trim(), this.#editing, this.sketch];
    if (points.length < 3) throw new Error("A zone needs three corners or more. Click the picture to add them.");
    if (name !== old && Object.hasOwn(this.#zones, name)) throw new Error(`There is already a zone named ${name}.`);
    const zones = { ...(old && { [old]: null }), [name]: points };
    const rules = { ...(old && this.#moved(old, name)), ...(this.parts.forAll.checked && this.#moved(null, name)) };
    await this.edit({ zones, rules });
    this.#end();
  }

  #delete(name) {
    const rules = this.#moved(name, null);
    const count = Object.keys(rules).length;
    if (!confirm(`Delete ${name}?${count ? ` Its ${counted(count, "phrase")} will apply to the whole picture.` : ""}`)) return;
    attempt(() => this.edit({ zones: { [name]: null }, rules }));
  }
}

/** The polygon that is being drawn. A click adds a corner, and a corner can be dragged or moved by key. */
class Sketch {
  points = [];

  constructor(onChange) {
    const parts = (this.parts = fromTemplate("sketch"));
    Object.assign(this, { root: parts.root, onChange });
    this.corners = new KeyedList(parts.corners, (index) => index, (index) => this.#corner(index));
    parts.outline.onclick = (event) => event.detail < 2 && this.show([...this.points, this.#at(event)]);
  }

  show(points) {
    this.points = points;
    this.parts.outline.replaceChildren(polygon(points));
    this.corners.show([...points.keys()]);
    this.onChange(points);
  }

  #at({ clientX, clientY }) {
    const { left, top, width, height } = this.root.getBoundingClientRect();
    return [snapped((clientX - left) / width), snapped((clientY - top) / height)];
  }

  #corner(index) {
    const root = element("button", { type: "button", className: "corner", ariaLabel: `Corner ${index + 1}` });
    root.onpointerdown = (event) => root.setPointerCapture(event.pointerId);
    root.onpointermove = (event) => root.hasPointerCapture(event.pointerId) && this.show(this.points.with(index, this.#at(event)));
    root.onkeydown = (event) => {
      if (event.key === "Delete" || event.key === "Backspace") this.show(this.points.toSpliced(index, 1));
      if (!Object.hasOwn(ARROWS, event.key)) return;
      event.preventDefault();
      this.show(this.points.with(index, this.points[index].map((value, axis) => within(value + ARROWS[event.key][axis]))));
    };
    const update = () => ([root.style.left, root.style.top] = this.points[index].map((value) => `${100 * value}%`));
    return { root, update };
  }
}

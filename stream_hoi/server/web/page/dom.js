// Making and updating elements. Whatever a user typed reaches the page only as text, never as markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (text, onclick, className = "") => element("button", { type: "button", className, onclick }, text);

/** A copy of a template of index.html, as `root` and each element with a `data-part`, by that name. */
export function fromTemplate(id) {
  return partsOf(document.getElementById(id).content.firstElementChild.cloneNode(true));
}

export function partsOf(root) {
  const parts = [...root.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]);
  return { root, ...Object.fromEntries(parts) };
}

/** An unchanged text is left alone, so that a selection lasts and an alert is not read out again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Show a stored value in a field, unless the user is changing it. */
export function setValue(field, value) {
  if (field.value === field.defaultValue) field.value = value;
  field.defaultValue = value;
}

/** Give a select these `[value, text]` options. It is left alone if it has them, since it may be open. */
export function setOptions(select, options, value) {
  const had = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(had) !== JSON.stringify(options)) {
    select.replaceChildren(...options.map(([own, text]) => new Option(text, own)));
  }
  if (select.value !== value) select.value = value;
}

/** Children that follow a list of items. Each item keeps its view, and so its focus and its input. */
export class KeyedList {
  views = new Map();

  /** `make(item)` gives a view: an object with a `root` element and `update(item)`. */
  constructor(parent, keyOf, make) {
    Object.assign(this, { parent, keyOf, make });
  }

  show(items) {
    const keys = new Set(items.map(this.keyOf));
    for (const [key, view] of this.views) {
      if (!keys.has(key) && this.views.delete(key)) view.root.remove();
    }
    items.forEach((item, index) => {
      const key = this.keyOf(item);
      if (!this.views.has(key)) this.views.set(key, this.make(item));
      const view = this.views.get(key);
      const here = this.parent.children[index] ?? null;
      if (view.root !== here) this.parent.insertBefore(view.root, here);
      view.update(item);
    });
  }
}

/**
 * Handle a form whose text fields are emptied at once, so that the user can go on typing.
 * If `work(values)` fails, `problem` says why, and the texts come back unless new ones were typed.
 */
export function onEntry(form, problem, work) {
  const fields = [...form.querySelectorAll("input[name]")];
  form.onsubmit = async (event) => {
    event.preventDefault();
    const typed = fields.map((field) => field.value);
    for (const field of fields) field.value = "";
    problem.textContent = "";
    try {
      await work(Object.fromEntries(fields.map((field, index) => [field.name, typed[index].trim()])));
    } catch (error) {
      problem.textContent = error.message;
      problem.scrollIntoView({ block: "nearest" });
      if (fields.every((field) => !field.value)) fields.forEach((field, index) => (field.value = typed[index]));
    }
  };
}

/** Do some work now and again after each rest, while `node` is in the page and the page is shown. */
export async function repeat(node, milliseconds, work) {
  await null; // A view is attached once its constructor has returned.
  while (node.isConnected) {
    if (!document.hidden) await work();
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}

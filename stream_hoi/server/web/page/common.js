// Whatever a user typed reaches the page only as text, never as markup.

export async function call(path, query = {}, init = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, init);
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A query as it is shown: `ride:bike` is `ride bike`. */
export const label = (query) => query.replaceAll(":", " ");

export function fromTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

/** Do something for the user, and show in `place` why it failed, if it did. */
export async function attempt(place, work) {
  const message = place.querySelector(":scope > .problem");
  message.textContent = "";
  try {
    await work();
  } catch (error) {
    message.textContent = error.message.replace(/^Cannot set the camera: (queries\.\d+: )?/, "");
  }
}

/** Repeat while `going()`, resting in between and while the page is hidden. */
export async function repeat(milliseconds, work, going = () => true) {
  while (going()) {
    if (!document.hidden) await work().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}

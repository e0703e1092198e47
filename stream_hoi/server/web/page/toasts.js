// Messages at the window's edge, which are seen however far the page is scrolled.

import { button, element } from "./dom.js";

const SHOWN_FOR = 7000;
const MOST = 6;
const tray = document.getElementById("toasts");

export function addToast(className, ...children) {
  const made = element("div", { className: `toast ${className}` }, ...children);
  // While a dialog is open, nothing outside it can be clicked.
  (document.querySelector("dialog[open]") ?? document.body).append(tray);
  tray.append(made);
  [...tray.querySelectorAll(".failed")].slice(0, -MOST).forEach((old) => old.remove());
  return made;
}

/** Say that something was done, for a few seconds. */
export function toast(text, undo) {
  tray.querySelector(".done")?.remove();
  const made = addToast("done", element("span", { role: "status" }, text));
  if (undo) made.append(button("Undo", () => (made.remove(), attempt(undo)), "plain"));
  setTimeout(() => made.remove(), SHOWN_FOR);
}

/** Say that something failed, until the user dismisses it. */
export function complain(text) {
  [...tray.querySelectorAll(".failed")].find((old) => old.firstChild.textContent === text)?.remove();
  const made = addToast("failed", element("span", { role: "alert" }, text), button("Dismiss", () => made.remove(), "plain"));
}

/** Do something for the user, and say why if it fails. */
export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    complain(error.message);
  }
}

document.addEventListener("close", () => (document.querySelector("dialog[open]") ?? document.body).append(tray), true);

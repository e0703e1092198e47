// Marking events right or wrong, and undoing that.

import { call } from "./api.js";
import { attempt } from "./toasts.js";

const markChanges = new EventTarget();
let queue = Promise.resolve();

/** Tell the views that an event now has this mark, or with null none. A moment's `start_id` is 0. */
export function announce(start_id, mark) {
  markChanges.dispatchEvent(new CustomEvent("change", { detail: { start_id, mark } }));
}

/** Changes go one at a time, so that the last key pressed is the one that counts. */
function change(start_id, work) {
  queue = queue.then(() => attempt(async () => announce(start_id, await work())));
  return queue;
}

export const markEvent = (start_id, verdict) => change(start_id, () => call("PUT", `events/${start_id}/mark`, {}, { verdict }));

export const undoMark = (mark) => change(mark.event, () => call("DELETE", `marks/${mark.id}`));

/** Make a `right` and a `wrong` button mark the event that `current()` gives. Pressed again, one undoes. */
export function connectVerdicts(buttons, current) {
  for (const verdict of ["right", "wrong"]) {
    buttons[verdict].onclick = () => {
      const { start_id, mark } = current();
      return mark?.verdict === verdict ? undoMark(mark) : markEvent(start_id, verdict);
    };
  }
}

export function showVerdict(buttons, mark) {
  for (const verdict of ["right", "wrong"]) buttons[verdict].ariaPressed = mark?.verdict === verdict;
}

/** Call `handler({ start_id, mark })` at each change, while `node` is in the page. */
export function onMarkChange(node, handler) {
  markChanges.addEventListener("change", function listener({ detail }) {
    if (node.isConnected) handler(detail);
    else markChanges.removeEventListener("change", listener);
  });
}

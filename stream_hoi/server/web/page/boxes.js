// A result's boxes, drawn over its picture.

import { element } from "./dom.js";
import { label, score } from "./format.js";

const LABELS = 3; // The most on one box.

/** Lay an element over a box, which is in fractions of its parent. */
export function place(node, [x1, y1, x2, y2]) {
  node.style.inset = [y1, 1 - x2, 1 - y2, x1].map((edge) => `${100 * edge}%`).join(" ");
}

/** Elements for a parent that covers the picture exactly. */
export function* boxesOf({ width, height, interactions, actions }) {
  const box = ([x1, y1, x2, y2], track, found = []) => {
    const made = element("div", { className: "box" });
    made.classList.toggle("right", x1 > width / 2);
    made.classList.toggle("object", !found.length);
    place(made, [x1 / width, y1 / height, x2 / width, y2 / height]);
    made.style.setProperty("--hue", (track * 222.5) % 360);
    made.append(...found.slice(0, LABELS).map((each) => element("span", {}, `${label(each.query)} ${score(each.score)}`)));
    return made;
  };
  for (const found of interactions) yield box(found.object_box, found.person_track);
  const all = [...interactions, ...actions].sort((a, b) => b.score - a.score);
  for (const [track, own] of Map.groupBy(all, (found) => found.person_track ?? found.track)) {
    yield box(own[0].person_box ?? own[0].box, track, own);
  }
}

// The page's frame: which view is shown, and what is wrong with the server.

import { CameraView } from "./camera.js";
import { element, repeat, setText } from "./dom.js";
import { eventDialog } from "./event.js";
import { HistoryView } from "./history.js";
import { LiveView } from "./live.js";
import { MarksView } from "./marks-view.js";
import { currentRoute, linkTo } from "./route.js";
import { server } from "./server.js";
import { acceptDrops } from "./uploads.js";

/** A view has a `root` and a `title`, and may have `navigate(parameters)`, `update()` and `events`. */
const VIEWS = new Map([["live", LiveView], ["camera", CameraView], ["history", HistoryView], ["marks", MarksView]]);
const main = document.querySelector("main");
let shown = { key: "", view: null };
let problems = "";

function showRoute() {
  const { view: name, parameters } = currentRoute();
  const key = JSON.stringify([name, parameters.name]);
  if (key !== shown.key) {
    shown = { key, view: new (VIEWS.get(name) ?? LiveView)(parameters) };
    main.replaceChildren(shown.view.root);
    document.title = `${shown.view.title} · stream-hoi`;
    scrollTo(0, 0);
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.views.split(" ").includes(name) ? "page" : null;
    // The history's tab goes back to the filters that it was left with.
    if (name === "history" && link.ariaCurrent) link.href = linkTo(name, { ...parameters, event: "", pages: "" });
  }
  shown.view.navigate?.(parameters);
  shown.view.update?.();
  eventDialog.show(parameters.event, shown.view.events);
}

function showState() {
  const list = server.failure ? [`${server.failure} Nothing here is live. Trying again…`] : server.state.problems;
  if (problems !== JSON.stringify(list)) {
    problems = JSON.stringify(list);
    document.getElementById("problems").replaceChildren(...list.map((text) => element("p", {}, text)));
  }
  document.body.classList.toggle("offline", Boolean(server.failure));
  setText(document.getElementById("engine"), server.state?.engine ?? "");
  shown.view.update?.();
}

/** The second click of a double click would repeat an action, or land on whatever has moved there. */
function ignoreDoubleClicks(event) {
  if (event.detail < 2 || !event.target.closest("a, button:not([data-repeats])")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("hashchange", showRoute);
addEventListener("click", ignoreDoubleClicks, true);
server.addEventListener("change", showState);
acceptDrops();
showRoute();
repeat(main, 1000, () => server.refresh());

// The history: stored events by camera, words and time, a page at a time.

import { get } from "./api.js";
import { fromTemplate, repeat, setOptions, setText } from "./dom.js";
import { EventList } from "./events.js";
import { counted, daysAgo, fieldValues } from "./format.js";
import { currentRoute, setParameters } from "./route.js";
import { server } from "./server.js";

const PAGE = 48;
const FILTERS = ["camera", "words", "from", "from_time", "to", "to_time"];
const TYPING_PAUSE = 200;

/** The dates that a preset's button stands for. Its data say how many days ago they are. */
function rangeOf({ dataset }) {
  const date = (ago) => (ago ? fieldValues(daysAgo(Number(ago))).date : "");
  return { from: date(dataset.from), to: date(dataset.to), from_time: "", to_time: "" };
}

/** The server's parameters. A date with no time is the whole of that local day. */
function searchOf({ camera = "", words = "", from, from_time, to, to_time, pages = "" }) {
  const seconds = (date, time) => (date ? new Date(`${date}T${time}`) / 1000 : "");
  const since = seconds(from, from_time || "00:00");
  const until = seconds(to, `${to_time || "23:59"}:59.999`);
  return { camera, phrase: words, since, until, cursor: pages.split(",").at(-1), limit: PAGE };
}

export class HistoryView {
  title = "History";
  /** The search that is shown, or on its way, as JSON. */
  #search = "";
  #page = null;

  constructor() {
    const parts = (this.parts = fromTemplate("history-view"));
    this.root = parts.root;
    this.events = new EventList(parts.events, (step) => this.#turn(step));
    const apply = () => {
      const values = FILTERS.map((name) => [name, parts.filters[name].value]);
      if (this.root.isConnected) setParameters({ ...Object.fromEntries(values), pages: "" }, { replace: true });
    };
    parts.filters.oninput = (event) => {
      clearTimeout(this.timer);
      if (event.target.name === "words") this.timer = setTimeout(apply, TYPING_PAUSE);
      else apply();
    };
    parts.filters.onsubmit = (event) => event.preventDefault();
    for (const preset of parts.presets.children) {
      preset.onclick = () => setParameters({ ...rangeOf(preset), pages: "" }, { replace: true });
    }
    parts.clear.onclick = () => setParameters(Object.fromEntries([...FILTERS, "pages"].map((name) => [name, ""])));
    parts.newer.onclick = () => this.#turn(-1);
    parts.older.onclick = () => this.#turn(1);
    parts.fresh.onclick = () => this.#load(true);
    repeat(this.root, 3000, () => this.#load(false));
  }

  navigate(parameters) {
    const { parts } = this;
    const search = JSON.stringify(searchOf(parameters));
    this.#showCameras();
    for (const name of FILTERS) {
      if (parts.filters[name].value !== (parameters[name] ?? "")) parts.filters[name].value = parameters[name] ?? "";
    }
    parts.filters.from_time.disabled = !parameters.from;
    parts.filters.to_time.disabled = !parameters.to;
    for (const preset of parts.presets.children) {
      preset.ariaPressed = Object.entries(rangeOf(preset)).every(([name, value]) => value === (parameters[name] ?? ""));
    }
    parts.clear.hidden = !FILTERS.some((name) => parameters[name]);
    if (search === this.#search) return;
    this.#search = search;
    this.#page = null;
    this.loading = this.#load(true);
  }

  update() {
    this.#showCameras();
  }

  /** The cursors of the pages up to this one. The first page has none. */
  get #cursors() {
    return currentRoute().parameters.pages?.split(",") ?? [];
  }

  /** Go to the next older page, or with -1 the next newer. It returns whether there was one. */
  async #turn(step) {
    if (step > 0 ? !this.#page?.next : !this.#cursors.length) return false;
    const cursors = step > 0 ? [...this.#cursors, this.#page.next] : this.#cursors.slice(0, -1);
    setParameters({ pages: cursors.join(",") }, { replace: true });
    await this.loading;
    scrollTo(0, 0);
    return true;
  }

  /** Unless it `replaces` the page, no card moves: the user may be about to click one. */
  async #load(replaces) {
    const { parts } = this;
    const search = this.#search;
    const page = await get("history", JSON.parse(search)).catch((error) => error);
    if (search !== this.#search) return;
    setText(parts.problem, page.status ? page.message : "");
    if (page instanceof Error) {
      if (replaces) this.#show({ events: [], total: null, next: "" });
    } else if (replaces || !this.#page?.events.length) {
      this.stored = page.cameras;
      this.#show(page);
    } else {
      this.events.refresh(page.events);
      const count = page.total - this.#page.total;
      parts.fresh.hidden = count <= 0 || this.#cursors.length > 0;
      setText(parts.fresh, `Show ${counted(count, "new event")}`);
    }
  }

  #show(page) {
    const { parts } = this;
    const first = PAGE * this.#cursors.length;
    const isPart = Boolean(page.next || first);
    const range = isPart ? `${(first + 1).toLocaleString()}–${(first + page.events.length).toLocaleString()} of ` : "";
    this.#page = page;
    this.events.show(page.events);
    setText(parts.count, page.total ? `${range}${counted(page.total, "event")}` : "");
    setText(parts.position, parts.count.textContent);
    const none = parts.clear.hidden ? "No events yet. They appear here as the cameras find them." : "No events match these filters.";
    setText(parts.none, page.total === 0 ? none : "");
    parts.fresh.hidden = true;
    parts.pager.hidden = !isPart;
    parts.newer.disabled = !first;
    parts.older.disabled = !page.next;
    this.#showCameras();
  }

  #showCameras() {
    const chosen = currentRoute().parameters.camera ?? "";
    const present = server.state?.cameras.map((camera) => camera.name) ?? [];
    const names = new Set([...present, ...(this.stored ?? []), chosen].filter(Boolean));
    const option = (name) => [name, present.includes(name) || !server.state ? name : `${name} (not watched)`];
    setOptions(this.parts.filters.camera, [["", "All cameras"], ...[...names].map(option)], chosen);
  }
}

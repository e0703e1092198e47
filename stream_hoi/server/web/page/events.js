// Lists of events, as cards.

import { poll, urlOf } from "./api.js";
import { KeyedList, element, fromTemplate, repeat, setText } from "./dom.js";
import { label, lasted, moment, score } from "./format.js";
import { connectVerdicts, onMarkChange, showVerdict } from "./marks.js";
import { currentRoute, linkTo } from "./route.js";

/** The best frame may change with the score and at the end, so those are in its address. */
export function showSnapshot(image, event) {
  const url = urlOf(`snapshots/${event.start_id}`, { at: `${event.id}-${event.score}` });
  if (image.src === url) return;
  image.onerror = image.onload = () => image.classList.toggle("missing", !image.naturalWidth);
  image.src = url;
}

/** The address of this view with an event open over it. */
export function eventLink(start_id) {
  const { view, parameters } = currentRoute();
  return linkTo(view, { ...parameters, event: start_id });
}

export class EventList {
  items = [];

  /** `turn(step)` shows the next or the previous page, if there is one, and says so. */
  constructor(parent, turn = async () => false) {
    this.turn = turn;
    this.cards = new KeyedList(parent, (event) => event.start_id, () => new EventCard());
    onMarkChange(parent, ({ start_id, mark }) => {
      this.show(this.items.map((event) => (event.start_id === start_id ? { ...event, mark } : event)));
    });
  }

  show(events) {
    this.items = events;
    this.cards.show(events);
  }

  /** Update those that are shown, and add or remove none. */
  refresh(events) {
    const newer = new Map(events.map((event) => [event.start_id, event]));
    this.show(this.items.map((event) => newer.get(event.start_id) ?? event));
  }

  /** The id of the event that is `step` places from this one, on another page if need be. */
  async neighbour(start_id, step) {
    const index = this.items.findIndex((event) => event.start_id === start_id);
    if (index < 0) return undefined;
    if (this.items[index + step]) return this.items[index + step].start_id;
    return (await this.turn(step)) ? this.items.at(step > 0 ? 0 : -1)?.start_id : undefined;
  }
}

/** It follows the log, but holds still under the pointer and behind an open event. */
export class LatestEvents extends EventList {
  constructor(parent, search = { limit: 8 }) {
    super(parent);
    const none = element("p", { className: "hint", hidden: true }, "No events yet.");
    parent.after(none);
    repeat(parent, 1500, async () => {
      const page = await poll("history", search);
      if (!page) return;
      const isPointedAt = matchMedia("(hover: hover)").matches && parent.matches(":hover");
      if (this.items.length && (isPointedAt || currentRoute().parameters.event)) this.refresh(page.events);
      else this.show(page.events);
      none.hidden = this.items.length > 0;
    });
  }
}

class EventCard {
  constructor() {
    this.parts = fromTemplate("event-card");
    this.root = this.parts.root;
    connectVerdicts(this.parts, () => this.event);
    this.parts.link.onclick = () => void (this.parts.link.href = eventLink(this.event.start_id));
  }

  update(event) {
    const { parts } = this;
    this.event = event;
    parts.link.href = eventLink(event.start_id);
    showSnapshot(parts.image, event);
    setText(parts.phrase, label(event.query));
    setText(parts.camera, event.camera);
    setText(parts.when, moment(event.started));
    setText(parts.facts, `${lasted(event)} · ${score(event.score)}`);
    this.root.classList.toggle("open", event.ended === null);
    showVerdict(parts, event.mark);
  }
}

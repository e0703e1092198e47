// An event's clip, with its boxes drawn over it as it plays.

import { poll, urlOf } from "./api.js";
import { boxesOf } from "./boxes.js";
import { fromTemplate } from "./dom.js";

const SLACK = 0.05; // Seconds by which a frame's time and its boxes' may differ.
const HOLD = 0.4; // Seconds that boxes stay if no others follow soon.

const between = (from, to, share) => from?.map((value, index) => value + share * ((to ?? from)[index] - value));

export class ClipPlayer {
  #samples = [];
  #longestGap = 0;
  #drawnAt = null;

  /** `onFailure` is called if the browser cannot play it. */
  constructor(event, onFailure) {
    const parts = (this.parts = fromTemplate("clip"));
    Object.assign(this, { root: parts.root, query: event.query });
    parts.video.onerror = onFailure;
    parts.video.onloadedmetadata = () => this.root.style.setProperty("--ratio", parts.video.videoWidth / parts.video.videoHeight);
    parts.video.muted = true;
    parts.video.src = urlOf(`clips/${event.start_id}`);
    poll(`clips/${event.start_id}/boxes`).then((overlay) => this.#begin(overlay?.boxes ?? []));
  }

  /** A video that is merely detached goes on downloading. */
  close() {
    this.parts.video.onerror = null;
    this.parts.video.removeAttribute("src");
    this.parts.video.load();
    this.root.remove();
  }

  #begin(samples) {
    // Only some frames are analysed, so boxes move evenly between those.
    const gaps = samples.slice(1).map((sample, index) => sample.time - samples[index].time);
    this.#longestGap = Math.max(HOLD, 2.5 * (gaps.sort((a, b) => a - b)[gaps.length >> 1] ?? 0));
    this.#samples = samples;
    const draw = () => {
      if (!this.root.isConnected) return;
      this.#draw(this.parts.video.currentTime);
      requestAnimationFrame(draw);
    };
    draw();
  }

  #sampleAt(time) {
    const index = this.#samples.findLastIndex((sample) => sample.time <= time + SLACK);
    const [last, next] = [this.#samples[index], this.#samples[index + 1]];
    if (!last) return null;
    if (!next || next.time - last.time > this.#longestGap) return time - last.time <= HOLD ? last : null;
    const share = Math.max(0, (time - last.time) / (next.time - last.time));
    return { ...last, box: between(last.box, next.box, share), object_box: between(last.object_box, next.object_box, share) };
  }

  #draw(time) {
    if (time === this.#drawnAt) return;
    this.#drawnAt = time;
    const sample = this.#sampleAt(time);
    const found = sample ? [{ ...sample, query: this.query, track: 1, person_track: 1 }] : [];
    const [interactions, actions] = sample?.object_box ? [found, []] : [[], found];
    this.parts.boxes.replaceChildren(...boxesOf({ width: 1, height: 1, interactions, actions }));
  }
}

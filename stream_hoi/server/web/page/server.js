// The server's state, which every view shares.

import { get } from "./api.js";

const RATE_WINDOW = 6; // Polls.

class Server extends EventTarget {
  /** The last that was received. */
  state = null;
  /** Why that state may be old. */
  failure = "";
  #asked = 0;
  #answered = 0;
  #counts = [];

  /** Fetch the state, and send `change`. */
  async refresh() {
    const number = ++this.#asked;
    const answer = await get("state").catch((error) => error);
    if (number < this.#answered) return;
    this.#answered = number;
    this.failure = answer instanceof Error ? answer.message : "";
    if (!this.failure) {
      this.state = answer;
      const frames = new Map(answer.cameras.map((camera) => [camera.name, camera.frames]));
      this.#counts = [...this.#counts, { time: performance.now() / 1000, frames }].slice(-RATE_WINDOW);
    }
    this.dispatchEvent(new Event("change"));
  }

  camera(name) {
    return this.state?.cameras.find((camera) => camera.name === name);
  }

  /** How many frames a second it has analysed lately. */
  rate(camera) {
    const first = this.#counts.find(({ frames }) => frames.get(camera.name) <= camera.frames);
    const seconds = first ? this.#counts.at(-1).time - first.time : 0;
    return seconds > 0.5 ? (camera.frames - first.frames.get(camera.name)) / seconds : null;
  }
}

export const server = new Server();

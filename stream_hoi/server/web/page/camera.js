import { attempt, call, element, fromTemplate, label, repeat } from "./common.js";

/** One camera's card: its picture with boxes, its health and its phrases. */
export class CameraCard {
  constructor(name, parent, changed) {
    this.name = name;
    this.changed = changed;
    this.node = parent.appendChild(fromTemplate("camera"));
    this.part = (selector) => this.node.querySelector(selector);
    this.part("h2").textContent = name;
    this.part(".remove").onclick = () =>
      confirm(`Remove ${name}?`) && this.send({ method: "DELETE" });
    this.part("form").onsubmit = (event) => {
      event.preventDefault();
      const query = event.target.phrase.value.trim();
      this.ask([...this.queries, { query }], (camera) => {
        event.target.reset();
        this.part(".meaning").textContent = `“${query}” means: ${camera.meanings[query]}`;
      });
    };
    repeat(120, () => this.showPicture(), () => this.node.isConnected);
  }

  get queries() {
    return this.settings.queries ?? [];
  }

  ask(queries, done) {
    this.send({ method: "PUT", body: JSON.stringify({ ...this.settings, queries }) }, done);
  }

  send(init, done = () => {}) {
    this.part(".meaning").textContent = "";
    attempt(this.node, async () => {
      done(await call("camera", { name: this.name }, init));
      await this.changed();
    });
  }

  update(camera) {
    const now = { frames: camera.frames, time: performance.now() / 1000 };
    this.history = [...(this.history ?? []), now].slice(-5);
    const [first] = this.history;
    const rate = Math.max(0, now.frames - first.frames) / Math.max(now.time - first.time, 0.5);
    const facts = [
      `${rate.toFixed(1)} frames a second`,
      `${Math.round(1000 * camera.delay)} ms behind`,
      camera.reconnects && `reconnected ${camera.reconnects}×`,
      camera.damaged && `${camera.damaged} damaged packets`,
    ];
    this.node.classList.toggle("down", !camera.connected);
    this.part(".health").textContent = camera.problem || facts.filter(Boolean).join(" · ");
    this.part(".health").classList.toggle("faulty", Boolean(camera.problem));
    this.part("h2").title = camera.address;
    if (JSON.stringify(camera.settings) !== JSON.stringify(this.settings)) {
      this.settings = camera.settings;
      this.showPhrases(camera.phrases, camera.meanings);
      this.showZones();
    }
  }

  showPhrases(defaults, meanings) {
    const chips = this.queries.map((asked) => {
      const text = asked.query ?? asked.action;
      const drop = element("button", { type: "button", className: "quiet", ariaLabel: `Stop watching for ${text}` }, "×");
      drop.onclick = () => this.ask(this.queries.filter((other) => other !== asked));
      const look = Object.hasOwn(meanings, text) ? { title: meanings[text] } : { className: "refused" };
      return element("li", look, asked.zone ? `${text} (${asked.zone})` : text, drop);
    });
    const usual = element("li", { className: "usual" }, `The ${defaults} default phrases`);
    this.part(".phrases").replaceChildren(...(chips.length ? chips : [usual]));
  }

  showZones() {
    const polygons = Object.values(this.settings.zones ?? {}).map((points) => {
      const polygon = document.createElementNS("http://www.w3.org/2000/svg", "polygon");
      polygon.setAttribute("points", points.join(" "));
      return polygon;
    });
    this.part("svg").replaceChildren(...polygons);
  }

  async showPicture() {
    const result = await call("picture", { name: this.name, has: this.frame ?? "" });
    if (!result) return;
    const picture = this.part("img");
    picture.src = `data:image/jpeg;base64,${result.jpeg}`;
    await picture.decode();
    this.frame = result.frame;
    this.part(".boxes").replaceChildren(...boxes(result));
  }
}

function* boxes({ width, height, interactions, actions }) {
  const box = ([x1, y1, x2, y2], track, ...labels) => {
    const made = element("div", { className: x1 > width / 2 ? "box right" : "box" });
    const percent = (value, whole) => `${(100 * value) / whole}%`;
    made.style.inset = [percent(y1, height), percent(width - x2, width), percent(height - y2, height), percent(x1, width)].join(" ");
    made.style.setProperty("--hue", (track * 222.5) % 360);
    made.append(...labels.slice(0, 4).map((text) => element("span", {}, text)));
    return made;
  };
  const scored = (found) => `${label(found.query)} ${found.score.toFixed(2)}`;
  for (const [track, own] of Map.groupBy(interactions, (found) => found.person_track)) {
    yield* own.map((found) => box(found.object_box, track));
    yield box(own[0].person_box, track, ...own.map(scored));
  }
  for (const [track, own] of Map.groupBy(actions, (done) => done.track)) {
    yield box(own[0].box, track, ...own.map(scored));
  }
}

import { CameraCard } from "./camera.js";
import { attempt, call, element, fromTemplate, label, repeat } from "./common.js";

const $ = (id) => document.getElementById(id);
const cards = new Map();
let shownEvents;

async function showState() {
  const state = await call("state").catch(() => null);
  $("problems").textContent = state ? state.problems.join(" ") : "The server is not answering.";
  if (!state) return;
  $("engine").textContent = state.engine;
  const names = state.cameras.map((camera) => camera.name);
  for (const [name, card] of cards) {
    if (!names.includes(name) && cards.delete(name)) card.node.remove();
  }
  for (const camera of state.cameras) {
    if (!cards.has(camera.name)) cards.set(camera.name, new CameraCard(camera.name, $("cameras"), showState));
    cards.get(camera.name).update(camera);
  }
  const chooser = $("of-camera");
  if ([...chooser.options].map((option) => option.value).join("\n") !== ["", ...names].join("\n") || !chooser.length) {
    const chosen = chooser.value;
    chooser.replaceChildren(new Option("All cameras", ""), ...names.map((n) => new Option(n, n, false, n === chosen)));
  }
}

async function showEvents() {
  const events = await call("events", { camera: $("of-camera").value, phrase: $("with-words").value });
  if (shownEvents === (shownEvents = JSON.stringify(events))) return;
  const none = element("p", { className: "health" }, "No events.");
  $("events").replaceChildren(...(events.length ? events.map(eventCard) : [none]));
}

function eventCard(event) {
  const card = fromTemplate("event");
  const lasted = event.ended === null ? "going on" : `${(event.ended - event.started).toFixed(1)}\u00a0s`;
  const when = new Date(1000 * event.started).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
  card.href = card.querySelector("img").src = `api/snapshots/${event.start_id}`;
  card.querySelector("strong").textContent = label(event.query);
  card.querySelector("span").textContent = `${event.camera} · ${lasted}\n${when}`;
  return card;
}

function add(path, name, body) {
  return attempt($("add"), async () => {
    if (cards.has(name)) throw new Error(`There is already a camera named ${name}.`);
    await call(path, { name }, { method: "PUT", body });
    $("add").reset();
    await showState();
  });
}

const addVideo = (file) => file && add("video", file.name.slice(-100).trim(), file);

$("add").onsubmit = (event) => {
  event.preventDefault();
  const { name, url } = event.target.elements;
  add("camera", name.value.trim(), JSON.stringify({ url: url.value.trim() }));
};
$("video").onchange = (event) => addVideo(event.target.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  addVideo(event.dataTransfer.files[0]);
};
$("of-camera").onchange = $("with-words").oninput = showEvents;

repeat(1000, showState);
repeat(1500, showEvents);

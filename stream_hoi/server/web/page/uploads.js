// Videos that are chosen, or dropped anywhere on the page. They are sent one at a time.

import { upload } from "./api.js";
import { button, element } from "./dom.js";
import { server } from "./server.js";
import { addToast, complain, toast } from "./toasts.js";

const NAME_LENGTH = 90; // It leaves room for a number within the server's limit.
let queue = Promise.resolve();
let waiting = 0;

export function uploadVideos(files) {
  for (const file of files) {
    const limit = server.state?.max_upload_bytes ?? Infinity;
    if (file.size > limit) complain(`${file.name} is over the limit of ${limit / 2 ** 30} GiB. Give it to 'serve --camera' instead.`);
    else if (!file.size) complain(`${file.name} is empty, or is a folder.`);
    else enqueue(file);
  }
}

function enqueue(file) {
  const stop = new AbortController();
  const text = element("span", {}, `${file.name} is waiting`);
  const bar = element("progress", { value: 0, ariaLabel: `Sending ${file.name}` });
  const row = addToast("sending", text, button("Cancel", () => (stop.abort(), row.remove()), "plain"), bar);
  const showProgress = (share) => {
    bar.value = share;
    text.textContent = share < 1 ? `Sending ${file.name}: ${Math.floor(100 * share)}%` : `Opening ${file.name}`;
  };
  waiting += 1;
  queue = queue.then(async () => {
    try {
      stop.signal.throwIfAborted();
      const name = freeName(file.name);
      await upload("video", { name }, file, showProgress, stop.signal);
      await server.refresh();
      toast(`${name} is playing in the live view.`);
    } catch (error) {
      if (!stop.signal.aborted) complain(error.message.includes(file.name) ? error.message : `${file.name}: ${error.message}`);
    } finally {
      waiting -= 1;
      row.remove();
    }
  });
}

/** A camera's name for a file. Screen recorders put spaces in names that a camera's may not hold. */
function freeName(fileName) {
  const base = [...fileName.replace(/[\p{C}\p{Z}]+/gu, " ")].slice(-NAME_LENGTH).join("").trim() || "video";
  let name = base;
  for (let number = 2; server.camera(name); number++) name = `${base} (${number})`;
  return name;
}

export function acceptDrops() {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const showTarget = (shown) => document.body.classList.toggle("dropping", shown);
  document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    showTarget(true);
  };
  document.ondragleave = (event) => event.relatedTarget || showTarget(false);
  document.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    showTarget(false);
    uploadVideos([...event.dataTransfer.files]);
  };
  addEventListener("beforeunload", (event) => waiting && event.preventDefault());
}

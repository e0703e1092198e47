// Calls to the server. Each fails with an ApiError whose message is for the user.

export const NO_ANSWER = "The server is not answering.";
const READ_TIMEOUT = 8000;

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, text) {
    super(text.replace(/^Cannot set the camera: (queries\.\d+: )?/, ""));
    this.status = status;
  }
}

/** It is not relative, since a page that was opened as `user:token@host` may not fetch those. */
export function urlOf(path, query = {}) {
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  url.search = new URLSearchParams(query);
  return url.href;
}

export async function call(method, path, query = {}, body = undefined) {
  const signal = method === "GET" ? AbortSignal.timeout(READ_TIMEOUT) : undefined;
  let response, text;
  try {
    response = await fetch(urlOf(path, query), { method, signal, body: JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw new ApiError(0, NO_ANSWER);
  }
  if (!response.ok) throw new ApiError(response.status, text);
  return text ? JSON.parse(text) : null;
}

export const get = (path, query) => call("GET", path, query);

/** For a read that is repeated anyway: null if it fails. */
export const poll = (path, query) => get(path, query).catch(() => null);

/** PUT a file. Unlike `fetch`, this tells how much has been sent. */
export function upload(path, query, file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", urlOf(path, query));
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onload = () => (request.status < 300 ? resolve() : reject(new ApiError(request.status, request.responseText)));
    request.onerror = request.onabort = () => reject(new ApiError(0, "It is a folder or cannot be read, or the server is not answering."));
    signal.onabort = () => request.abort();
    request.send(file);
  });
}

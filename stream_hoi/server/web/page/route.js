// Where the user is, kept in the address as `#view?key=value`, so that a reload or a link keeps it.

export function currentRoute() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view: view || "live", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

export function linkTo(view, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return query ? `#${view}?${query}` : `#${view}`;
}

/** Change some parameters of this view. With `replace`, the browser's Back button skips the old ones. */
export function setParameters(changes, { replace = false } = {}) {
  const { view, parameters } = currentRoute();
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(view, { ...parameters, ...changes }));
  dispatchEvent(new Event("hashchange"));
}

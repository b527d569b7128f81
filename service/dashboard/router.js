// Every view, filter and slice lives in the URL's fragment.

export function link(path, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `#/${path}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`;
}

export function current() {
  const [path, query = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  return { path, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Changes the URL's query without drawing the view again. */
export function remember(changes) {
  const { path, query } = current();
  history.replaceState(history.state, "", link(path, { ...query, ...changes }));
}

export function go(path, query) {
  location.hash = link(path, query);
}

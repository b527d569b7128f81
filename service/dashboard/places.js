// Keeps the reader's place, which is the scroll position and the focus, across pages and redrawn parts.
//
// A link with data-place="stay" leaves the place as it is. One with data-place="return" goes back to the place that its
// page was left at, as the browser's Back does, and then to the item that data-item names.

const STORED_AS = "places";
const MOST_PLACES = 50;
const FOCUSABLE = "a, button, input, select, [tabindex]";
const main = document.querySelector("main");
let followed = null;
let isShown = false;

/** What tells a control from the others when its page is drawn again. */
const keyOf = (element) => element.dataset.key ?? element.getAttribute("href") ?? element.ariaLabel;
const find = (root, key) => key && [...root.querySelectorAll(FOCUSABLE)].find((each) => keyOf(each) === key);
const scrollers = (root) => [...root.querySelectorAll("[data-scrolls]")];
const storedPlaces = () => new Map(JSON.parse(sessionStorage.getItem(STORED_AS)));

function addressOf(url) {
  const [path, query] = new URL(url).hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  return `${path}?${[...new URLSearchParams(query)].sort().join("&")}`;
}

function placeIn(root) {
  const focused = document.activeElement;
  return {
    top: scrollY,
    inner: scrollers(root).map((each) => [each.scrollLeft, each.scrollTop]),
    focus: root.contains(focused) ? keyOf(focused) : null,
  };
}

function restoreWithin(root, { inner, focus }) {
  scrollers(root).forEach((each, n) => inner[n] && each.scrollTo(...inner[n]));
  find(root, focus)?.focus({ preventScroll: true });
}

/** Runs `draw`, which replaces what is in `root`, and gives the focus to the control that took the old one's place. */
export function keepingPlace(root, draw) {
  const place = placeIn(root);
  draw();
  restoreWithin(root, place);
}

/** Follows no link, but goes there as one with data-place="stay" would. */
export function goInPlace(href) {
  followed = { href: new URL(href, location.href).href, dataset: { place: "stay" } };
  location.hash = href;
}

export function leave(url) {
  // A page that was left while it loaded has no place of its own.
  if (!isShown) return;
  isShown = false;
  const places = storedPlaces();
  places.delete(addressOf(url));
  places.set(addressOf(url), placeIn(main));
  sessionStorage.setItem(STORED_AS, JSON.stringify([...places].slice(-MOST_PLACES)));
}

export function arrive(isFromAnotherPage) {
  const link = followed?.href === location.href ? followed.dataset : {};
  const places = storedPlaces();
  let place;
  if (link.place === "stay") place = [...places.values()].at(-1);
  else if (link.place === "return" || history.state?.wasShown) place = places.get(addressOf(location.href));
  history.replaceState({ ...history.state, wasShown: true }, "");
  [followed, isShown] = [null, true];

  if (isFromAnotherPage) main.focus({ preventScroll: true });
  if (isFromAnotherPage || place) scrollTo(0, place?.top ?? 0);
  // A long list makes its rows when it hears of the scrolling, which the browser would tell it only later.
  dispatchEvent(new Event("scroll"));
  if (place) restoreWithin(main, place);
  if (link.item) dispatchEvent(new CustomEvent("reveal", { detail: link.item }));
}

history.scrollRestoration = "manual";
addEventListener("pagehide", () => leave(location.href));
addEventListener("pageshow", ({ persisted }) => (isShown ||= persisted));
addEventListener("click", ({ target }) => {
  followed = target.closest("a[href]");
  // Safari does not focus a link that is clicked.
  followed?.focus({ preventScroll: true });
});

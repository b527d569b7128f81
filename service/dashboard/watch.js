// Keeps a page up to date, and says so when it cannot.
import { h } from "./dom.js";

const PAUSE_MS = 2000;
// A slow server gets this many times as long to rest as it took to answer.
const REST_FACTOR = 3;

/** Calls `refresh` again and again while the page is in sight. Returns a notice that shows while those calls fail. */
export function watch(signal, refresh) {
  const notice = h("p.notice.stale", { role: "status", hidden: true });
  let timer;

  async function look() {
    const started = performance.now();
    try {
      if (!document.hidden) await refresh();
      notice.hidden = true;
    } catch (problem) {
      const cause = problem instanceof TypeError ? "the server is out of reach" : problem.message;
      notice.textContent = `This page may be out of date: ${cause}`;
      notice.hidden = false;
    }
    if (!signal.aborted) timer = setTimeout(look, Math.max(PAUSE_MS, REST_FACTOR * (performance.now() - started)));
  }

  timer = setTimeout(look, PAUSE_MS);
  signal.addEventListener("abort", () => clearTimeout(timer));
  return notice;
}

/** Wraps `draw` so that it runs only for new values. Drawing the same again would drop a selection or an open menu. */
export function whenChanged(draw) {
  let drawn;
  return (...values) => {
    const given = JSON.stringify(values);
    if (given !== drawn) draw(...values);
    drawn = given;
  };
}

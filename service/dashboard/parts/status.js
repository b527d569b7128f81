// A status always has a sign and a word, never a colour alone.
import { h } from "../dom.js";
import { count } from "../format.js";

export const STATUSES = ["fail", "error", "unsupported", "ambiguous", "pass"];
const SIGNS = { pass: "✓", ambiguous: "≈", fail: "✕", unsupported: "–", error: "!", waiting: "…" };
// The status whose colour a run's state borrows.
const STATES = { running: "waiting", done: "unsupported", cancelled: "unsupported", interrupted: "ambiguous" };

export function badge(status = "waiting", amount) {
  const text = amount === undefined ? status : `${count(amount)} ${status}`;
  return h(`span.badge.${status}`, h("span", { "aria-hidden": "true" }, SIGNS[status]), text);
}

export const stateBadge = (state) => h(`span.badge.state.${STATES[state]}`, state);
export const badges = (counts) =>
  h(
    "span.badges",
    STATUSES.filter((status) => counts[status]).map((status) => badge(status, counts[status])),
  );
export const sum = (counts) => Object.values(counts).reduce((total, each) => total + each, 0);

export function bar(counts, total) {
  const parts = STATUSES.toReversed()
    .filter((status) => counts[status])
    .map((status) => {
      const part = h(`span.${status}`);
      part.style.width = `${(100 * counts[status]) / total}%`;
      return part;
    });
  return h(
    ".bar",
    { role: "progressbar", "aria-label": "Cases checked", "aria-valuenow": sum(counts), "aria-valuemax": total },
    parts,
  );
}

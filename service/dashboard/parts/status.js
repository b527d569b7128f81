// A status always has a sign and a word, never a colour alone.
import { h } from "../dom.js";
import { count } from "../format.js";

/** What needs attention comes first. The last two are for cases that have no result. */
export const STATUSES = ["fail", "error", "unsupported", "ambiguous", "pass", "unrun", "waiting"];
const SIGNS = { pass: "✓", ambiguous: "≈", fail: "✕", unsupported: "–", error: "!", unrun: "○", waiting: "…" };
const WORDS = { unrun: "not run" };
// The status whose colour a run's state borrows.
const STATES = { running: "waiting", done: "unsupported", cancelled: "ambiguous", interrupted: "ambiguous" };

export const statusOf = (result, run) => result.status ?? (run.state === "running" ? "waiting" : "unrun");
export const sum = (counts) => Object.values(counts).reduce((total, each) => total + each, 0);
export const failures = (counts) => (counts.fail ?? 0) + (counts.error ?? 0);

export function addCounts(all) {
  const total = {};
  for (const [status, amount] of all.flatMap(Object.entries)) total[status] = (total[status] ?? 0) + amount;
  return total;
}

export function badge(status = "waiting", amount) {
  const word = h("span.word", WORDS[status] ?? status);
  const text = amount === undefined ? word : h("span", `${count(amount)} `, word);
  return h(`span.badge.${status}`, h("span", { "aria-hidden": "true" }, SIGNS[status]), text);
}

export const stateBadge = (state) => h(`span.badge.state.${STATES[state] ?? "fail"}`, state);
export const badges = (counts) =>
  h(
    "span.badges",
    STATUSES.filter((status) => counts[status]).map((status) => badge(status, counts[status])),
  );

/** With the cases that have no result, so that a run that was cut short never looks whole. */
export const runBadges = (run) => badges({ ...run.counts, [statusOf({}, run)]: run.total - sum(run.counts) });

/** Buttons that each keep one status. `choose` gets that status, or "" when it is let go. */
export function chips(counts, chosen, choose) {
  const chip = (status) =>
    h(
      "button.chip",
      {
        "data-key": `chip ${status}`,
        "aria-pressed": String(status === chosen),
        onclick: () => choose(status === chosen ? "" : status),
      },
      badge(status, counts[status] ?? 0),
    );
  return STATUSES.filter((status) => counts[status] || status === chosen).map(chip);
}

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

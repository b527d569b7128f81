// A list of runs.
import { h } from "../dom.js";
import { count, when } from "../format.js";
import { link } from "../router.js";
import { runName } from "./listing.js";
import { bar, runBadges, stateBadge } from "./status.js";

const MOST_DEVICES = 3;

export function deviceNames(devices) {
  if (devices.length <= MOST_DEVICES) return devices.join(", ");
  return `${devices.slice(0, MOST_DEVICES - 1).join(", ")} and ${count(devices.length - MOST_DEVICES + 1)} more`;
}

export const runFacts = (run) => [when(run.created), deviceNames(run.devices)].filter(Boolean).join(" · ");

/** `before` and `after` add a control at either end of each row. */
export function runTable(runs, { before, after } = {}) {
  const row = (run) =>
    h(
      "li",
      before?.(run),
      h(
        ".run",
        h(
          "div",
          h("a.name", { href: link(`runs/${run.id}`) }, runName(run)),
          " ",
          run.state !== "done" && stateBadge(run.state),
          h(".muted", runFacts(run)),
        ),
        h("div", runBadges(run), run.state === "running" && bar(run.counts, run.total)),
      ),
      after?.(run),
    );
  return h("ul.runs", runs.map(row));
}

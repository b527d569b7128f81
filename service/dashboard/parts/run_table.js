// A table of runs.
import { h, table } from "../dom.js";
import { when } from "../format.js";
import { link } from "../router.js";
import { badges, stateBadge } from "./status.js";

/** `before` and `after` add a cell at either end of each row. */
export function runTable(runs, { before, after } = {}) {
  const titles = [before && "Compare", "Run", "Results", "Device", "Started", after && "Actions"];
  const rows = runs.map((run) => [
    before?.(run),
    [
      h("a.name", { href: link(`runs/${run.id}`) }, run.title || run.id),
      " ",
      run.state !== "done" && stateBadge(run.state),
    ],
    badges(run.counts),
    h("span.muted", run.devices.join(", ")),
    h("span.muted.nowrap", when(run.created)),
    after?.(run),
  ]);
  return table(
    titles.filter(Boolean),
    rows.map((row) => row.filter(Boolean)),
  );
}

// The table of the latest results, with a row for each operator and a column for each device.
import { h } from "../dom.js";
import { link } from "../router.js";
import { badges } from "./status.js";

export function matrix(cells) {
  const devices = [...new Set(cells.map((cell) => cell.device))].sort();
  const rows = [...Map.groupBy(cells, (cell) => cell.op)].sort(([a], [b]) => a.localeCompare(b));
  const cellOf = (op, own, device) => {
    const cell = own.find((each) => each.device === device);
    if (!cell) return h("td", h("span.muted", "not run"));
    return h("td", h("a.cell", { href: link(`runs/${cell.run}`, { op, device }) }, badges(cell.counts)));
  };
  return h(
    ".scroll",
    { tabindex: 0 },
    h(
      "table.matrix",
      h(
        "thead",
        h(
          "tr",
          ["Operator", ...devices].map((title) => h("th", { scope: "col" }, title)),
        ),
      ),
      h(
        "tbody",
        rows.map(([op, own]) =>
          h(
            "tr",
            h("th", { scope: "row" }, op),
            devices.map((device) => cellOf(op, own, device)),
          ),
        ),
      ),
    ),
  );
}

// What the check of a whole model concludes.
import { card, h, table } from "../dom.js";
import { count, percent } from "../format.js";
import { link } from "../router.js";
import { driftPlot } from "./drift_plot.js";
import { badge } from "./status.js";

const COUNTS = {
  checked: "checked",
  wrong: "wrong",
  left_to_cpu: "left to the CPU",
  without_oracle: "with no oracle",
  not_reached: "not reached by these inputs",
  fused_checked: "fused and checked",
  fused_without_oracle: "fused and held to the outputs only",
};

/** `whole` is the result that holds the report, and `results` maps each position to its result. */
export function modelReport(runId, whole, results) {
  const report = whole.model;
  const nodeLink = ({ position, op, name }) =>
    h("a", { href: link(`runs/${runId}/${position}`) }, `#${position} ${op} ${name}`);
  const counts = Object.entries(COUNTS).filter(([key]) => report.counts[key]);
  const lengths = Object.entries(report.lengths).map(([symbol, length]) => `${symbol}=${length}`);
  const facts = [
    [report.counts.wrong ? "First wrong node" : "Node", report.node && nodeLink(report.node)],
    ["Cause", report.detail],
    ["Next step", report.next_step],
    ["Nodes", counts.map(([key, label]) => `${count(report.counts[key])} ${label}`).join(", ")],
    ["No oracle", report.gaps.join(", ")],
    ...report.remarks.map((remark) => ["Remark", remark]),
    ["Lengths", lengths.join(", ")],
  ];
  const outputs = [
    ...report.outputs.map((each) => outputRow(each, "node by node")),
    ...report.graph_outputs.map((each) => outputRow(each, "in one piece")),
  ];
  const harm = report.harm.map(({ what, node, share }) => [node ? nodeLink(node) : what, percent(share)]);
  const start = report.drift_start;
  return [
    h(
      `section.card.findings.${whole.status}`,
      h("h2", badge(whole.status), report.headline[0].toUpperCase() + report.headline.slice(1)),
      h(
        "dl.prose",
        facts.filter(([, value]) => value).map(([label, value]) => [h("dt", label), h("dd", value)]),
      ),
    ),
    card(
      "Drift from the model computed without rounding",
      start && h("p", "It starts at the dashed line: ", nodeLink(start)),
      driftPlot(runId, report.drift, results, start),
    ),
    h(
      ".model-tables",
      outputs.length > 0 && card("Outputs", outputTable(outputs)),
      harm.length > 0 && card("Where the error comes from", table(["If this is exact", "the error falls by"], harm)),
    ),
  ];
}

/** Only a model that gives logits has top tokens. */
function outputTable(rows) {
  const titles = ["Output", "Run", "Relative error", "Cosine", "Top tokens"];
  const columns = rows.some((row) => row.at(-1)) ? titles.length : titles.length - 1;
  const kept = (cells) => cells.slice(0, columns);
  return table(kept(titles), rows.map(kept));
}

function outputRow({ name, relative_error, cosine, top_tokens, is_finite, has_other_shape }, run) {
  let error = percent(relative_error);
  if (!is_finite) error = "NaN or infinities";
  else if (has_other_shape) error = "another shape";
  return [name, run, error, cosine?.toFixed(5), top_tokens && `${top_tokens[0]} of ${top_tokens[1]} agree`];
}

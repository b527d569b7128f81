// The first page: the latest results, or on a first visit a way to get some.
import { get } from "../api.js";
import { card, h } from "../dom.js";
import { count } from "../format.js";
import { launcher } from "../parts/launcher.js";
import { matrix } from "../parts/matrix.js";
import { runTable } from "../parts/run_table.js";

export async function overviewPage({ signal }) {
  const [{ runs }, { cells }] = await Promise.all([get("runs?limit=6", signal), get("matrix", signal)]);
  if (!runs.length) {
    const [{ fixtures }, controls] = await Promise.all([get("fixtures", signal), launcher(signal, true)]);
    return h(
      ".hero",
      h("h1", "Is your WebGPU result right?"),
      h(
        "p",
        `Run ${count(fixtures.length)} ONNX operator cases on WebGPU, and hold every element against an exact float64 oracle.`,
      ),
      controls,
    );
  }
  return [
    h(
      ".heading",
      h("div", h("h1", "Overview"), h("p.muted", "The latest result of each operator on each device.")),
      await launcher(signal, false),
    ),
    cells.length > 0 && card(null, matrix(cells)),
    card(["Recent runs", h("a.aside", { href: "#/runs" }, "All runs")], runTable(runs)),
  ];
}

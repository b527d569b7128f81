// The relative error at each node of a model, in graph order, on a logarithmic axis.
import { fill, h, svg } from "../dom.js";
import { percent } from "../format.js";
import { link } from "../router.js";

const MOST_DECADES = 10;

/** `results` maps a position to its result. `start` is the node at which the drift starts, if there is one. */
export function driftPlot(runId, drift, results, start) {
  // Exact nodes have no place on this axis. Most are sums on shapes.
  const points = drift.map((error, position) => ({ position, error: Number(error) })).filter(({ error }) => error > 0);
  if (!points.length) return h("p.empty", "Every node gives the exact result.");
  const decades = points.map(({ error }) => Math.log10(error)).filter(Number.isFinite);
  const top = Math.min(Math.ceil(decades.reduce((a, b) => Math.max(a, b), -MOST_DECADES)), 1);
  const hasMore = points.some(({ error }) => error > 10 ** top);
  const lowest = Math.floor(decades.reduce((a, b) => Math.min(a, b), top - 1));
  const [low, high] = [Math.max(lowest, top - MOST_DECADES), hasMore ? top + 1 : top];
  const x = (position) => `${(100 * (position + 0.5)) / drift.length}%`;
  const y = (decade) => `${(100 * (high - Math.min(Math.max(decade, low), high))) / (high - low)}%`;

  const ticks = Array.from({ length: high - low + 1 }, (_, step) => low + step);
  const tickLabel = (decade) => {
    if (decade > top) return "more";
    return decade === low && lowest < low ? "less" : percent(10 ** decade);
  };
  const isWrong = ({ position }) => ["fail", "error"].includes(results.get(position)?.status);
  const dot = (point, kind, r) => svg(`circle.${kind}`, { cx: x(point.position), cy: y(Math.log10(point.error)), r });
  const cursor = svg("g");
  const readout = h("p.muted.readout", { "aria-live": "polite" }, "Point at a node, or use the arrow keys.");
  let chosen = -1;

  function choose(index) {
    chosen = Math.min(Math.max(index, 0), points.length - 1);
    const point = points[chosen];
    const { op, name } = results.get(point.position) ?? {};
    const target = h("a", { href: link(`runs/${runId}/${point.position}`) }, `#${point.position} ${op} ${name}`);
    fill(cursor, dot(point, "chosen", 6));
    fill(readout, target, ` is ${percent(point.error)} from exact`);
  }

  function chooseNearest({ clientX }) {
    const box = plot.getBoundingClientRect();
    const position = ((clientX - box.left) / box.width) * drift.length - 0.5;
    const distance = (index) => Math.abs(points[index].position - position);
    choose(points.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0));
  }

  const plot = svg(
    "svg",
    {
      role: "img",
      tabindex: 0,
      "aria-label": "The relative error at each node",
      onpointermove: chooseNearest,
      onpointerdown: chooseNearest,
      onkeydown: ({ key }) => key in STEPS && choose(chosen + STEPS[key]),
    },
    ticks.map((decade) => [
      svg("line.grid", { x1: 0, x2: "100%", y1: y(decade), y2: y(decade) }),
      svg("text", { x: -8, y: y(decade), dy: 4, "text-anchor": "end" }, tickLabel(decade)),
    ]),
    svg("text", { x: 0, y: "100%", dy: 18 }, "first node"),
    svg("text", { x: "100%", y: "100%", dy: 18, "text-anchor": "end" }, "last node"),
    start && svg("line.start", { x1: x(start.position), x2: x(start.position), y1: 0, y2: "100%" }),
    points.map((point) => dot(point, "node", 1.6)),
    points.filter(isWrong).map((point) => dot(point, "wrong.fail", 4)),
    cursor,
  );
  return [h(".drift", plot), readout];
}

const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

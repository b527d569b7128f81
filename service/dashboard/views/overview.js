// The first page: the latest results, or on a first visit a way to get some.
import { get } from "../api.js";
import { card, fill, h } from "../dom.js";
import { count } from "../format.js";
import { launcher } from "../parts/launcher.js";
import { matrix } from "../parts/matrix.js";
import { runTable } from "../parts/run_table.js";
import { standing } from "../parts/standing.js";
import { keepingPlace } from "../places.js";
import { watch, whenChanged } from "../watch.js";

const RECENT_RUNS = 5;
// Deleting an older run changes the matrix, and none of the runs that this page lists.
const LONGEST_UNREAD_MS = 15_000;

export async function overviewPage({ query, signal }) {
  const [{ runs }, { ops }] = await Promise.all([get("runs?limit=1", signal), get("ops", signal)]);
  return runs.length ? overview(ops, query, signal) : welcome(ops, query, signal);
}

async function welcome(ops, query, signal) {
  const [{ fixtures }, controls] = await Promise.all([get("fixtures", signal), launcher(signal, ops, true)]);
  const hero = h(
    ".hero",
    h("h1", "Is your WebGPU result right?"),
    h(
      "p",
      `Run ${count(fixtures.length)} ONNX operator cases on WebGPU, and hold every element against an exact float64 oracle.`,
    ),
    controls,
  );
  const page = h("div", hero);
  // The first run may come from the command line.
  const notice = watch(signal, async () => {
    if (!hero.isConnected || !(await get("runs?limit=1", signal)).runs.length) return;
    fill(page, await overview(ops, query, signal));
  });
  hero.append(notice);
  return page;
}

async function overview(ops, query, signal) {
  const [inProgress, summary, recent] = [h("div"), h("div"), h("div")];
  const table = matrix(ops, query, signal);
  const tableCard = card(null, table.element);
  const redraw = (part, ...content) => keepingPlace(part, () => fill(part, content));
  let cellsReadAt = -Infinity;

  const drawRuns = whenChanged((running, newest) => {
    const ended = newest.filter((run) => !running.some((each) => each.id === run.id));
    const title = ["Recent runs", h("a.aside", { href: "#/runs" }, "All runs")];
    redraw(inProgress, running.length > 0 && card("In progress", runTable(running)));
    redraw(recent, ended.length > 0 && card(title, runTable(ended)));
    cellsReadAt = -Infinity;
  });
  const drawCells = whenChanged((cells) => {
    redraw(summary, cells.length > 0 && standing(cells, ops.length));
    tableCard.hidden = !cells.length;
    table.show(cells);
  });

  async function refresh() {
    const lists = await Promise.all([get("runs?running=true", signal), get(`runs?limit=${RECENT_RUNS}`, signal)]);
    drawRuns(...lists.map(({ runs }) => runs));
    if (performance.now() - cellsReadAt < LONGEST_UNREAD_MS) return;
    drawCells((await get("matrix?whole_kinds=true", signal)).cells);
    cellsReadAt = performance.now();
  }

  const [controls] = await Promise.all([launcher(signal, ops, false), refresh()]);
  return [
    h(
      ".heading",
      h("div", h("h1", "Overview"), h("p.muted", "The latest result of each case on each device.")),
      controls,
    ),
    watch(signal, refresh),
    inProgress,
    summary,
    tableCard,
    recent,
  ];
}

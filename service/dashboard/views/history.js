// The list of stored runs.
import { get, request, runPath } from "../api.js";
import { card, fill, h } from "../dom.js";
import { runTable } from "../parts/run_table.js";
import { go, link } from "../router.js";

const PAGE_SIZE = 50;

export async function historyPage({ query, signal }) {
  const offset = Number(query.offset) || 0;
  let { runs } = await get(`runs?limit=${PAGE_SIZE}&offset=${offset}`, signal);
  const hasOlder = runs.length === PAGE_SIZE;
  let chosen = [];
  const listing = h("div");
  const compare = h("button.primary", { onclick: compareChosen }, "Compare two runs");

  function compareChosen() {
    const [later, earlier] = runs.filter((run) => chosen.includes(run.id));
    go(`compare/${earlier.id}/${later.id}`);
  }

  function choose(run, isChosen) {
    chosen = isChosen ? [...chosen, run.id] : chosen.filter((id) => id !== run.id);
    compare.disabled = chosen.length !== 2;
  }

  async function remove(run) {
    if (!confirm(`Delete the run "${run.title || run.id}" and its results?`)) return;
    await request("DELETE", runPath(run.id));
    runs = runs.filter((each) => each !== run);
    choose(run, false);
    draw();
  }

  function draw() {
    const name = (run) => run.title || run.id;
    const before = (run) =>
      h("input", {
        type: "checkbox",
        checked: chosen.includes(run.id),
        "aria-label": `Compare ${name(run)}`,
        onchange: ({ target }) => choose(run, target.checked),
      });
    const after = (run) =>
      h("button.quiet", { "aria-label": `Delete ${name(run)}`, onclick: () => remove(run) }, "Delete");
    fill(listing, runs.length ? runTable(runs, { before, after }) : h("p.empty", "No runs here yet."));
  }

  compare.disabled = true;
  draw();
  return [
    h(".heading", h("div", h("h1", "Runs"), h("p.muted", "Tick two to see what changed between them.")), compare),
    card(null, listing),
    h(
      ".controls",
      offset > 0 && h("a.button", { href: link("runs", { offset: Math.max(offset - PAGE_SIZE, 0) }) }, "Newer"),
      hasOlder && h("a.button", { href: link("runs", { offset: offset + PAGE_SIZE }) }, "Older"),
    ),
  ];
}

// The list of stored runs.
import { get, request, runPath } from "../api.js";
import { card, fill, h } from "../dom.js";
import { runName } from "../parts/listing.js";
import { runTable } from "../parts/run_table.js";
import { keepingPlace } from "../places.js";
import { go, link, remember } from "../router.js";
import { watch, whenChanged } from "../watch.js";

const PAGE_SIZE = 50;

export async function historyPage({ query, signal }) {
  const offset = Math.max(Math.floor(query.offset) || 0, 0);
  // In the URL, so that the two may be on different pages, and are still ticked after Back.
  const chosen = new Set(query.chosen?.split(","));
  const [listing, pages] = [h("div"), h(".controls")];
  const compare = h("button.primary", { "data-key": "compare", onclick: compareChosen }, "Compare two runs");
  const untick = h("button.quiet", { onclick: () => choose([...chosen], false) });
  let runs = [];

  async function compareChosen() {
    const both = await Promise.all([...chosen].map((id) => get(runPath(id), signal)));
    const [earlier, later] = both.sort((a, b) => new Date(a.created) - new Date(b.created));
    go(`compare/${earlier.id}/${later.id}`);
  }

  function choose(ids, isChosen) {
    for (const id of ids) chosen[isChosen ? "add" : "delete"](id);
    remember({ chosen: [...chosen].join(",") });
    draw(runs, [...chosen]);
  }

  async function remove(run) {
    if (!confirm(`Delete the run "${runName(run)}" and its results?`)) return;
    await request("DELETE", runPath(run.id));
    choose([run.id], false);
    await refresh();
  }

  const before = (run) =>
    h("input", {
      type: "checkbox",
      checked: chosen.has(run.id),
      "aria-label": `Compare ${runName(run)}`,
      "data-key": `compare ${run.id}`,
      onchange: ({ target }) => choose([run.id], target.checked),
    });
  const after = (run) =>
    h(
      "button.quiet",
      { "aria-label": `Delete ${runName(run)}`, "data-key": `delete ${run.id}`, onclick: () => remove(run) },
      "Delete",
    );
  const pageLink = (text, to) =>
    h("a.button", { href: link("runs", { offset: to || null, chosen: [...chosen].join(",") }) }, text);

  const draw = whenChanged(() => {
    const shown = runs.slice(0, PAGE_SIZE);
    compare.disabled = chosen.size !== 2;
    untick.hidden = !chosen.size;
    fill(untick, `Untick ${chosen.size}`);
    keepingPlace(listing, () =>
      fill(listing, shown.length ? runTable(shown, { before, after }) : h("p.empty", "No runs here yet.")),
    );
    keepingPlace(pages, () =>
      fill(
        pages,
        offset > 0 && pageLink("Newer", Math.max(offset - PAGE_SIZE, 0)),
        runs.length > PAGE_SIZE && pageLink("Older", offset + PAGE_SIZE),
      ),
    );
  });

  async function refresh() {
    // One more than a page tells whether there is another.
    ({ runs } = await get(`runs?limit=${PAGE_SIZE + 1}&offset=${offset}`, signal));
    draw(runs, [...chosen]);
  }

  await refresh();
  return [
    h(
      ".heading",
      h("div", h("h1", "Runs"), h("p.muted", "Tick two to see what changed between them.")),
      h(".controls", untick, compare),
    ),
    watch(signal, refresh),
    card(null, listing),
    pages,
  ];
}

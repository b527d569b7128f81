// The table of the latest results: operators in families that fold, and a column for each kind of device.
import { fill, h, select } from "../dom.js";
import { count, plural } from "../format.js";
import { keepingPlace } from "../places.js";
import { link, remember } from "../router.js";
import { whenChanged } from "../watch.js";
import { deviceNames } from "./run_table.js";
import { isFound, searchBox } from "./search.js";
import { addCounts, badges, chips, failures } from "./status.js";

const MOST_ROOMY_COLUMNS = 3;

export const countsOf = (cells) => addCounts(cells.map((cell) => cell.counts));

/** [name, cells] for each group of the cells: those with the most failures first, then by name. */
export function worstFirst(cells, nameOf) {
  return [...Map.groupBy(cells, nameOf)]
    .map(([name, own]) => ({ name, own, failing: failures(countsOf(own)) }))
    .sort((a, b) => b.failing - a.failing || a.name.localeCompare(b.name))
    .map(({ name, own }) => [name, own]);
}

/** `ops` is the catalogue of operators. `show` takes the cells. */
export function matrix(ops, query, signal) {
  const families = new Map(ops.map((op) => [op.name, op.family.replaceAll("_", " ")]));
  const familyOf = (cell) => families.get(cell.op) ?? "other";
  const { q = "", status = "", column = "", toggled: toggledInUrl = "" } = query;
  const filter = { q, status, column };
  // Families are folded unless a search or a status narrows the table. These are the other way round.
  const toggled = new Set(toggledInUrl.split(",").filter(Boolean));
  const [menu, statuses, frame] = [h(".controls.menus"), h(".controls"), h("div")];
  const search = searchBox("Search operators and families", q, (text) => setFilter({ q: text }));
  const element = h("div", h(".controls.filters", search, menu, statuses), frame);
  let cells = [];

  function setFilter(changes) {
    toggled.clear();
    remember({ ...Object.assign(filter, changes), toggled: "" });
    draw();
    frame.firstChild.scrollTop = 0;
  }

  function toggle(family) {
    if (!toggled.delete(family)) toggled.add(family);
    remember({ toggled: [...toggled].join(",") });
    draw();
  }

  const drawMenu = whenChanged((columns) => {
    const options = [["", "All devices"], ...columns];
    fill(menu, columns.length > 1 && select("Shown device", options, filter.column, (column) => setFilter({ column })));
  });

  function draw() {
    const onDevices = cells.filter((cell) => !filter.column || cell.column === filter.column);
    const found = onDevices.filter((cell) => isFound(filter.q, [cell.op, familyOf(cell)]));
    const kept = new Set(found.filter((cell) => !filter.status || cell.counts[filter.status]).map((cell) => cell.op));
    const shown = found.filter((cell) => kept.has(cell.op));
    keepingPlace(element, () => {
      drawMenu([...new Set([filter.column, ...cells.map((cell) => cell.column)].filter(Boolean))].sort());
      fill(statuses, chips(countsOf(found), filter.status, (status) => setFilter({ status })));
      fill(frame, shown.length ? grid(shown, found, onDevices) : h("p.empty", "No operator with results matches."));
    });
  }

  /** The columns keep their order during a search, but their totals follow it. */
  function grid(shown, found, onDevices) {
    const columns = worstFirst(onDevices, (cell) => cell.column);
    const names = columns.map(([name]) => name);
    const heads = columns.map(([column, own]) => columnHead(column, own, found));
    const head = h("tr", h("th", { scope: "col" }, "Operator"), heads);
    const bodies = worstFirst(shown, familyOf).map(([family, own]) => familyRows(family, own, names));
    return h(
      ".matrix-frame",
      { tabindex: 0, role: "region", "aria-label": "Latest results", "data-scrolls": true },
      h(columns.length > MOST_ROOMY_COLUMNS ? "table.matrix.compact" : "table.matrix", h("thead", head), bodies),
    );
  }

  function columnHead(column, own, found) {
    const hosts = [...new Set(own.map((cell) => cell.device))].filter((device) => device !== column).sort();
    return h(
      "th",
      { scope: "col" },
      h("a", { href: link("latest", { column }) }, column),
      hosts.length > 0 && h(".muted", { title: hosts.join(", ") }, deviceNames(hosts)),
      badges(countsOf(found.filter((cell) => cell.column === column))),
    );
  }

  function familyRows(family, own, columns) {
    const operators = worstFirst(own, (cell) => cell.op);
    const isNarrowed = Boolean(filter.q.trim() || filter.status);
    const isOpen = isNarrowed !== toggled.has(family);
    const known = [...families.values()].filter((each) => each === family).length;
    const size =
      operators.length < known
        ? `${count(operators.length)} of ${plural(known, "operator")}`
        : plural(operators.length, "operator");
    const fold = h(
      "button.fold",
      { "aria-expanded": String(isOpen), "data-key": `family ${family}`, onclick: () => toggle(family) },
      h("span.name", family),
      " ",
      h("span.muted", size),
    );
    const operatorRow = ([op, cellsOfOp]) =>
      h(
        "tr",
        h("th", { scope: "row" }, op),
        acrossColumns(cellsOfOp, columns, (counts, column) =>
          h("a.cell", { href: link("latest", { column, op }) }, badges(counts)),
        ),
      );
    return h(
      "tbody",
      h("tr.family", h("th", { scope: "rowgroup" }, fold), acrossColumns(own, columns, badges)),
      isOpen && operators.map(operatorRow),
    );
  }

  // The headers stick to the table's own frame, whose top the page may have scrolled out of sight.
  function keepHeadersInSight() {
    const covered = document.querySelector(".top").offsetHeight - frame.getBoundingClientRect().top;
    frame.style.setProperty("--covered", `${Math.max(covered, 0)}px`);
  }

  addEventListener("scroll", keepHeadersInSight, { signal, passive: true });
  return {
    element,
    show(newCells) {
      cells = newCells;
      draw();
    },
  };
}

function acrossColumns(cells, columns, render) {
  const byColumn = Map.groupBy(cells, (cell) => cell.column);
  return columns.map((column) =>
    h("td", byColumn.has(column) ? render(countsOf(byColumn.get(column)), column) : h("span.muted", "not run")),
  );
}

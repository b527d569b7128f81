// How things stand over all devices: the totals, and the operators that fail most.
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { link } from "../router.js";
import { countsOf, worstFirst } from "./matrix.js";
import { badges, failures, sum } from "./status.js";

const MOST_OPERATORS = 5;
const MOST_DEVICES = 2;

export function standing(cells, knownOperators) {
  const counts = countsOf(cells);
  const failing = cells.filter((cell) => failures(cell.counts));
  const distinct = (some, key) => new Set(some.map((cell) => cell[key])).size;
  const operators = worstFirst(failing, (cell) => cell.op);
  const [checked, devices] = [distinct(cells, "op"), distinct(cells, "column")];

  let [status, headline] = ["pass", "Every result passes"];
  if (failing.length) {
    const where = devices > 1 ? ` on ${count(distinct(failing, "column"))} of ${count(devices)} devices` : "";
    status = "fail";
    headline = `${plural(operators.length, "operator")} ${operators.length === 1 ? "fails" : "fail"}${where}`;
  } else if (counts.pass !== sum(counts)) {
    [status, headline] = ["ambiguous", "Nothing fails, but not every result passes"];
  }
  const scope =
    checked < knownOperators ? `${count(checked)} of ${count(knownOperators)} operators` : plural(checked, "operator");
  const more = operators.length - MOST_OPERATORS;
  return h(
    `section.card.standing.${status}`,
    h("h2", headline),
    h(
      "p.summary",
      badges(counts),
      h("span.muted", `${plural(sum(counts), "result")} for ${scope} on ${plural(devices, "device")}`),
    ),
    failing.length > 0 && h("ul.failures", operators.slice(0, MOST_OPERATORS).map(failureRow)),
    more > 0 && h("p.muted", `And ${plural(more, "more operator")}. The table below has failures first.`),
  );
}

function failureRow([op, cells]) {
  const columns = worstFirst(cells, (cell) => cell.column);
  const place = ([column, own]) => {
    const { fail, error } = countsOf(own);
    const attributes = { href: link("latest", { column, op }), "data-key": `${op} fails on ${column}` };
    return h("a", attributes, badges({ fail, error }), h("span", column));
  };
  const more = columns.length - MOST_DEVICES;
  return h(
    "li",
    h("span.name", op),
    h(
      ".places",
      columns.slice(0, MOST_DEVICES).map(place),
      more > 0 && h("span.muted", `and on ${plural(more, "more device")}`),
    ),
  );
}

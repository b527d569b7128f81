// The latest result of each case on one device, which is what the overview counts.
import { get } from "../api.js";
import { h } from "../dom.js";
import { latestResults } from "../parts/listing.js";
import { resultList } from "../parts/result_list.js";
import { link } from "../router.js";
import { watch } from "../watch.js";

export async function latestPage({ query, signal }) {
  const { column } = query;
  if (!column) throw new Error("The address names no device.");
  const list = resultList(query, signal);
  let shownFor;

  async function refresh() {
    // The cells are much less to read than the results, and change whenever those do.
    const { cells } = await get("matrix?whole_kinds=true", signal);
    const state = JSON.stringify(cells.filter((cell) => cell.column === column));
    if (state !== shownFor) list.show(await latestResults(column, signal));
    shownFor = state;
  }

  await refresh();
  return [
    h("a.back", { href: link(""), "data-place": "return" }, "← Overview"),
    h(".heading", h("div", h("h1", column), h("p.muted", "The latest result of each case, whichever check gave it."))),
    watch(signal, refresh),
    list.element,
  ];
}

// A list of results with its filters, which live in the URL.
import { card, fill, h, select } from "../dom.js";
import { count, duration, operatorOptions, plural, share } from "../format.js";
import { keepingPlace } from "../places.js";
import { link, remember } from "../router.js";
import { whenChanged } from "../watch.js";
import { filterOf, inScope, itemKey, listed, resultLink } from "./listing.js";
import { longList } from "./long_list.js";
import { searchBox } from "./search.js";
import { addCounts, badge, chips, statusOf } from "./status.js";

/** `show` takes the results, and their run if they are all of one. */
export function resultList(query, signal) {
  const filter = filterOf(query);
  const [menus, statuses] = [h(".controls.menus"), h(".controls")];
  const tally = h("span.muted.aside", { "aria-live": "polite" });
  const list = longList("Results", row, signal, (result) => itemKey(result.run, result.position));
  let results = [];
  let run;
  let hasManyDevices = false;

  function setFilter(changes) {
    remember(Object.assign(filter, changes));
    // Each row's link carries the filter.
    list.clear();
    draw();
  }

  const drawChips = whenChanged((counts, chosen) =>
    keepingPlace(statuses, () => fill(statuses, chips(counts, chosen, (status) => setFilter({ status })))),
  );
  const drawMenus = whenChanged((ops, devices) =>
    keepingPlace(menus, () =>
      fill(
        menus,
        select("Operator", [["", "All operators"], ...operatorOptions(ops)], filter.op, (op) => setFilter({ op })),
        devices.length > 1 &&
          select("Device", [["", "All devices"], ...devices], filter.device, (device) => setFilter({ device })),
      ),
    ),
  );

  function draw() {
    const shown = listed(results, filter, run);
    const all = plural(results.length, "result");
    fill(tally, shown.length === results.length ? all : `${count(shown.length)} of ${all}`);
    drawChips(addCounts(inScope(results, filter).map((result) => ({ [statusOf(result, run)]: 1 }))), filter.status);
    list.show(shown);
  }

  function row(result) {
    const why = result.diagnosis[0]?.detail ?? result.message;
    const parts = [run?.kind === "model" && `#${result.position}`, result.op, hasManyDevices && result.device, why];
    return h(
      "a.row",
      { href: result.model ? link(`runs/${run.id}`) : resultLink(result, filter) },
      badge(statusOf(result, run)),
      h("span.what", h("span.name", result.name), h("span.muted", parts.filter(Boolean).join(" · "))),
      h("span.measure", result.allowed_used != null && [share(result.allowed_used), h("span.muted", "of allowed")]),
      h("span.measure", result.timing && [duration(result.timing.kernel_us), h("span.muted", "kernel")]),
    );
  }

  const search = searchBox("Search names, messages and causes", filter.q, (q) => setFilter({ q }));
  return {
    element: card(null, h(".controls", search, menus), h(".controls", statuses, tally), list.element),
    show(newResults, newRun) {
      // What the URL asks for is in its menu even if no result has it, or the menu would claim to show all.
      const [ops, devices] = ["op", "device"].map((key) =>
        [...new Set([filter[key], ...newResults.map((result) => result[key])].filter(Boolean))].sort(),
      );
      keepingPlace(list.element, () => {
        if (newRun?.state !== run?.state || hasManyDevices !== devices.length > 1) list.clear();
        [results, run, hasManyDevices] = [newResults, newRun, devices.length > 1];
        draw();
      });
      drawMenus(ops, devices);
    },
  };
}

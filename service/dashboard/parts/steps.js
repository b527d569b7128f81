// The ways out of a result's page: back to the list that it was opened from, and to its neighbours in that list.
import { h } from "../dom.js";
import { count } from "../format.js";
import { link } from "../router.js";
import { filterOf, itemKey, latestResults, listed, resultLink, resultsOfRun, runName } from "./listing.js";

export async function steps(run, position, query, signal) {
  const filter = filterOf(query);
  const results = filter.column
    ? listed(await latestResults(filter.column, signal), filter)
    : listed(await resultsOfRun(run, signal), filter, run).filter((result) => !result.model);
  const at = results.findIndex((result) => result.run === run.id && result.position === position);

  function step(text, target) {
    // At the list's end the button stays, and with it the focus.
    const ability = target ? { href: resultLink(target, filter) } : { "aria-disabled": "true", tabindex: 0 };
    return h("a.button", { role: "link", "data-key": text, "data-place": "stay", ...ability }, text);
  }

  const backTo = (href, text) =>
    h("a.back", { href, "data-place": "return", "data-item": itemKey(run.id, position) }, `← ${text}`);
  return {
    back: filter.column
      ? h(
          ".trail",
          backTo(link("latest", filter), filter.column),
          h("a.back", { href: link(`runs/${run.id}`) }, `From the run ${runName(run)}`),
        )
      : backTo(link(`runs/${run.id}`, filter), runName(run)),
    buttons: h(
      ".controls.steps",
      at >= 0 && h("span.muted", `${count(at + 1)} of ${count(results.length)}`),
      step("Previous", results[at - 1]),
      step("Next", results[at + 1]),
    ),
  };
}

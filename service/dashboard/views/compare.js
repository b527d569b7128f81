// What changed between two runs.
import { get, runPath } from "../api.js";
import { card, h, select } from "../dom.js";
import { count, duration, plural } from "../format.js";
import { runName } from "../parts/listing.js";
import { longList } from "../parts/long_list.js";
import { runFacts } from "../parts/run_table.js";
import { badge, runBadges, stateBadge, STATUSES, sum } from "../parts/status.js";
import { goInPlace } from "../places.js";
import { link } from "../router.js";

const SECTIONS = {
  newly_failing: "Newly failing",
  failing_without_earlier: "Failing, with no result before",
  newly_unsupported: "Newly unsupported",
  newly_ambiguous: "Newly ambiguous",
  other_reading: "Ambiguous in another way",
  slower: "Slower",
  fixed: "Fixed",
  newly_supported: "Newly supported",
  no_longer_ambiguous: "No longer ambiguous",
  still_failing: "Still failing",
  missing: "No result after",
  added: "No result before",
};
const ALWAYS_COUNTED = ["newly_failing", "fixed"];

const rank = (change) => STATUSES.indexOf((change.after ?? change.before).status);

export async function comparePage({ query, signal }, beforeId, afterId) {
  const path = `compare/${beforeId}/${afterId}`;
  const { before_column = "", after_column = "" } = query;
  const columns = { before_column, after_column };
  const chosen = new URLSearchParams(Object.entries(columns).filter(([, column]) => column));
  const [before, after, found] = await Promise.all(
    [runPath(beforeId), runPath(afterId), `${runPath(beforeId)}/changes/${afterId}?${chosen}`].map((each) =>
      get(each, signal),
    ),
  );
  const hasManyDevices = new Set([...found.before_columns, ...found.after_columns]).size > 1;
  const changesOf = (kind) => found.changes[kind] ?? [];

  function side(label, run, key, offered) {
    const choose = (column) => goInPlace(link(path, { ...columns, [key]: column }));
    const options = [["", "All devices"], ...offered];
    const unrun = run.total - sum(run.counts);
    const when = run.state === "running" ? " yet" : "";
    return card(
      label,
      h("a.name", { href: link(`runs/${run.id}`) }, runName(run)),
      " ",
      run.state !== "done" && stateBadge(run.state),
      h("p.muted", runFacts(run)),
      runBadges(run),
      unrun > 0 && h("p.notice", `This run is incomplete: it has no result${when} for ${plural(unrun, "case")}.`),
      offered.length > 1 && h(".controls", select(`Device ${label.toLowerCase()}`, options, columns[key], choose)),
    );
  }

  function row(change, kind) {
    const result = change.after ?? change.before;
    const state = (each) => {
      if (!each) return badge("unrun");
      return kind === "slower" ? duration(each.timing.kernel_us) : badge(each.status);
    };
    const both = (describe) => [...new Set([change.before, change.after].filter(Boolean).map(describe))].join(" → ");
    const why = kind === "other_reading" ? both((each) => each.readings.join(", ")) : result.message;
    const parts = [result.op, hasManyDevices && both((each) => each.device), why];
    return h(
      "a.row.change",
      { href: link(`runs/${change.after ? afterId : beforeId}/${result.position}`) },
      h("span.what", h("span.name", result.name), h("span.muted", parts.filter(Boolean).join(" · "))),
      h("span.badges", state(change.before), "→", state(change.after)),
    );
  }

  const kinds = Object.keys(SECTIONS);
  const sections = new Map();
  for (const kind of kinds.filter((each) => changesOf(each).length)) {
    const list = longList(SECTIONS[kind], (change) => row(change, kind), signal);
    // A failure that was not run again must not drown among the passes.
    list.show(changesOf(kind).toSorted((a, b) => rank(a) - rank(b)));
    sections.set(kind, card(`${SECTIONS[kind]} (${count(changesOf(kind).length)})`, list.element));
  }
  const figure = (tag, label, amount, attributes = {}) =>
    h(`${tag}.figure`, attributes, h("span.muted", label), h("strong", count(amount)));
  const jumpTo = (kind) => ({ onclick: () => sections.get(kind).scrollIntoView() });
  const figures = kinds
    .filter((kind) => sections.has(kind) || ALWAYS_COUNTED.includes(kind))
    .map((kind) =>
      sections.has(kind)
        ? figure("button", SECTIONS[kind], changesOf(kind).length, jumpTo(kind))
        : figure("div", SECTIONS[kind], 0),
    );
  const isPaired = (change) => change.before && change.after;
  const isAnyPaired = found.unchanged > 0 || Object.values(found.changes).flat().some(isPaired);
  const swapped = link(`compare/${afterId}/${beforeId}`, { before_column: after_column, after_column: before_column });
  return h(
    ".comparison",
    h(".heading", h("h1", "What changed"), h("a.button", { href: swapped }, "Swap")),
    h(
      ".columns",
      side("Before", before, "before_column", found.before_columns),
      side("After", after, "after_column", found.after_columns),
    ),
    isAnyPaired
      ? h(".figures", figures, figure("div", "Unchanged", found.unchanged))
      : h(
          "p.notice.spaced",
          "Nothing could be compared: no case has a result in both runs",
          hasManyDevices ? " on one device. Where a run has several devices, choose one above." : ".",
        ),
    found.timed_in_software > 0 &&
      h("p.muted.spaced", "Times on a software device are not compared, since they follow the processor's load."),
    [...sections.values()],
    isAnyPaired && !sections.size && card(null, h("p.empty", "No result changed.")),
  );
}

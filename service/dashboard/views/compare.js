// What changed between two runs.
import { get, runPath } from "../api.js";
import { card, h } from "../dom.js";
import { count, duration, when } from "../format.js";
import { longList } from "../parts/long_list.js";
import { badge, badges } from "../parts/status.js";
import { link } from "../router.js";

const SECTIONS = {
  newly_failing: "Newly failing",
  fixed: "Fixed",
  slower: "Slower",
  still_failing: "Still failing",
  missing: "Only in the earlier run",
};

export async function comparePage({ signal }, beforeId, afterId) {
  const paths = [runPath(beforeId), runPath(afterId), `${runPath(beforeId)}/compare/${afterId}`];
  const [before, after, changes] = await Promise.all(paths.map((path) => get(path, signal)));
  const side = (label, run) =>
    card(
      label,
      h("a.name", { href: link(`runs/${run.id}`) }, run.title || run.id),
      h("p.muted", [when(run.created), ...run.devices].join(" · ")),
      badges(run.counts),
    );

  function row(change, key) {
    const result = change.after ?? change.before;
    const state = (each) => {
      if (!each) return h("span.muted", "absent");
      return key === "slower" ? duration(each.timing.kernel_us) : badge(each.status);
    };
    return h(
      "a.row.change",
      { href: link(`runs/${change.after ? afterId : beforeId}/${result.position}`) },
      h(
        "span.what",
        h("span.name", result.name),
        h("span.muted", [result.op, result.message].filter(Boolean).join(" · ")),
      ),
      h("span.badges", state(change.before), "→", state(change.after)),
    );
  }

  const sections = Object.entries(SECTIONS)
    .filter(([key]) => changes[key].length)
    .map(([key, title]) => {
      const list = longList(title, (change) => row(change, key), signal);
      list.show(changes[key]);
      return card(`${title} (${count(changes[key].length)})`, list.element);
    });
  return [
    h(".heading", h("h1", "What changed"), h("a.button", { href: link(`compare/${afterId}/${beforeId}`) }, "Swap")),
    h(".columns", side("Before", before), side("After", after)),
    h(
      ".figures",
      ["newly_failing", "fixed", "slower"].map((key) =>
        h(".figure", h("span.muted", SECTIONS[key]), h("strong", count(changes[key].length))),
      ),
    ),
    sections.length ? sections : card(null, h("p.empty", "Nothing changed.")),
  ];
}

// The page of one run, which follows it while it is running.
import { get, runPath, send } from "../api.js";
import { card, fill, h, select } from "../dom.js";
import { count, duration, plural, share, when } from "../format.js";
import { longList } from "../parts/long_list.js";
import { modelReport } from "../parts/model_report.js";
import { badge, bar, stateBadge, STATUSES, sum } from "../parts/status.js";
import { link, remember } from "../router.js";

export async function runPage({ query, signal }, id) {
  // The state first: if it says that the run has ended, the results read next are all there are.
  let run = await get(runPath(id), signal);
  const stored = await get(`${runPath(id)}/results`, signal);
  const results = new Map(stored.results.map((result) => [result.position, result]));
  const filter = { status: "", op: "", device: "", q: "", ...query };
  const progress = h("div");
  const conclusion = h("div");
  const chips = h(".controls");
  const menus = h(".controls");
  const tally = h("p.muted", { "aria-live": "polite" });
  const cancel = h("button", { onclick: () => send("POST", `${runPath(id)}/cancel`) }, "Cancel");
  const list = longList("Results", (result) => row(run, result), signal);
  let menuOptions;

  function setFilter(changes) {
    remember(Object.assign(filter, changes));
    drawList();
  }

  function drawList() {
    const words = filter.q.toLowerCase().split(/\s+/).filter(Boolean);
    const searched = (result) =>
      [result.name, result.op, result.message, ...result.diagnosis.map((each) => each.cause)].join(" ").toLowerCase();
    const matches = (result) =>
      ["status", "op", "device"].every((key) => !filter[key] || result[key] === filter[key]) &&
      words.every((word) => searched(result).includes(word));
    // A model's nodes stay in graph order; elsewhere what needs attention comes first.
    const rank = (result) => {
      if (run.kind === "model") return 0;
      return result.status ? STATUSES.indexOf(result.status) : STATUSES.length;
    };
    const shown = [...results.values()].filter(matches).sort((a, b) => rank(a) - rank(b) || a.position - b.position);
    list.show(shown);
    fill(
      tally,
      shown.length === results.size
        ? plural(results.size, "result")
        : `${count(shown.length)} of ${plural(results.size, "result")}`,
    );
    for (const chip of chips.children) chip.ariaPressed = chip.dataset.status === filter.status;
  }

  function draw() {
    const done = sum(run.counts);
    cancel.hidden = run.state !== "running";
    fill(
      progress,
      h(
        "p.summary",
        stateBadge(run.state),
        `${count(done)} of ${count(run.total)} checked`,
        run.message && h("span.muted", run.message),
      ),
      bar(run.counts, run.total),
    );
    const whole = [...results.values()].find((result) => result.model);
    if (whole && !conclusion.hasChildNodes()) fill(conclusion, modelReport(id, whole, results));
    drawChips();
    drawMenus();
    drawList();
  }

  function drawChips() {
    const focused = document.activeElement.dataset?.status;
    const chip = (status) =>
      h(
        "button.chip",
        { "data-status": status, onclick: () => setFilter({ status: filter.status === status ? "" : status }) },
        badge(status, run.counts[status] ?? 0),
      );
    fill(chips, STATUSES.filter((status) => run.counts[status] || status === filter.status).map(chip));
    chips.querySelector(`[data-status="${focused}"]`)?.focus();
  }

  function drawMenus() {
    const [ops, devices] = ["op", "device"].map((key) =>
      [...new Set([...results.values()].map((result) => result[key]).filter(Boolean))].sort(),
    );
    // Drawn again only when they change, or an open menu would close.
    const options = String([ops, devices]);
    if (options !== menuOptions) {
      menuOptions = options;
      fill(
        menus,
        select("Operator", [["", "All operators"], ...ops], filter.op, (op) => setFilter({ op })),
        devices.length > 1 &&
          select("Device", [["", "All devices"], ...devices], filter.device, (device) => setFilter({ device })),
      );
    }
  }

  if (run.state === "running") {
    const events = new EventSource(`v1/${runPath(id)}/events`);
    signal.addEventListener("abort", () => events.close());
    events.addEventListener("results", ({ data }) =>
      JSON.parse(data).forEach((result) => results.set(result.position, result)),
    );
    events.addEventListener("run", ({ data }) => {
      run = JSON.parse(data);
      if (run.state !== "running") events.close();
      draw();
    });
  }
  draw();
  const search = h("input.grow", {
    type: "search",
    placeholder: "Search names, messages and causes",
    "aria-label": "Search",
    value: filter.q,
    oninput: ({ target }) => setFilter({ q: target.value }),
  });
  const facts = [when(run.created), ...run.devices, `opverify ${run.version}`].join(" · ");
  return [
    h(".heading", h("div", h("h1", run.title || run.id), h("p.muted", facts)), cancel),
    conclusion,
    card(null, progress, chips),
    card(null, h(".controls", search, menus), tally, list.element),
  ];
}

function row(run, result) {
  const why = result.diagnosis[0]?.detail ?? result.message;
  const parts = [
    run.kind === "model" && `#${result.position}`,
    result.op,
    run.devices.length > 1 && result.device,
    why,
  ];
  return h(
    "a.row",
    { href: link(result.model ? `runs/${run.id}` : `runs/${run.id}/${result.position}`) },
    badge(result.status),
    h("span.what", h("span.name", result.name), h("span.muted", parts.filter(Boolean).join(" · "))),
    h("span.measure", result.allowed_used != null && [share(result.allowed_used), h("span.muted", "of allowed")]),
    h("span.measure", result.timing && [duration(result.timing.kernel_us), h("span.muted", "kernel")]),
  );
}

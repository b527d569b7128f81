// The page of one run, which follows it until it is deleted: even an interrupted run may go on.
import { get, runPath, send } from "../api.js";
import { card, fill, h } from "../dom.js";
import { count } from "../format.js";
import { resultsOfRun, runName } from "../parts/listing.js";
import { modelReport } from "../parts/model_report.js";
import { resultList } from "../parts/result_list.js";
import { runFacts } from "../parts/run_table.js";
import { bar, stateBadge, sum } from "../parts/status.js";
import { watch } from "../watch.js";

export async function runPage({ query, signal }, id) {
  // The state first: if it says that the run has ended, the results read next are all there are.
  let run = await get(runPath(id), signal);
  const results = new Map((await resultsOfRun(run, signal)).map((result) => [result.position, result]));
  const [progress, conclusion, facts] = [h("div"), h("div"), h("p.muted")];
  const cancel = h("button", { onclick: () => send("POST", `${runPath(id)}/cancel`) }, "Cancel");
  const list = resultList(query, signal);
  const body = h("div", conclusion, card(null, progress), list.element);
  let events;
  let isDeleted = false;

  function draw() {
    const [done, isRunning] = [sum(run.counts), run.state === "running"];
    const unrun = !isRunning && done < run.total ? `, ${count(run.total - done)} not run` : "";
    cancel.hidden = !isRunning;
    fill(facts, `${runFacts(run)} · opverify ${run.version}`);
    fill(
      progress,
      h(
        "p.summary",
        stateBadge(run.state),
        `${count(done)} of ${count(run.total)} checked${unrun}`,
        run.message && h("span.muted", run.message),
      ),
      bar(run.counts, run.total),
    );
    const whole = [...results.values()].find((result) => result.model);
    if (whole && !conclusion.hasChildNodes()) fill(conclusion, modelReport(id, whole, results));
    list.show([...results.values()], run);
  }

  function drawDeleted() {
    events?.close();
    isDeleted = cancel.hidden = true;
    const message = h("p.summary", stateBadge("deleted"), "This run and its results have been deleted.");
    fill(body, card(null, message, h("a", { href: "#/runs" }, "All runs")));
  }

  /** The stream gives every result so far, and then the state, even if the run has ended. */
  function follow() {
    events = new EventSource(`v1/${runPath(id)}/events`);
    events.addEventListener("results", ({ data }) => {
      for (const result of JSON.parse(data)) results.set(result.position, { ...result, run: id });
    });
    events.addEventListener("run", ({ data }) => {
      run = JSON.parse(data);
      if (run.state !== "running") events.close();
      draw();
    });
    events.addEventListener("deleted", drawDeleted);
  }

  /** Covers what no stream tells: a stream that broke, and whatever happens after the run has ended. */
  async function refresh() {
    if (isDeleted || events?.readyState === EventSource.OPEN) return;
    try {
      const now = await get(runPath(id), signal);
      events?.close();
      if (now.state === "running" || JSON.stringify(now) !== JSON.stringify(run)) follow();
    } catch (problem) {
      if (problem.status !== 404) throw problem;
      drawDeleted();
    }
  }

  signal.addEventListener("abort", () => events?.close());
  if (run.state === "running" && !signal.aborted) follow();
  draw();
  return [h(".heading", h("div", h("h1", runName(run)), facts), cancel), watch(signal, refresh), body];
}

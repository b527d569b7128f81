// The results that a page lists, and their order. A result's page steps through the same list.
import { get, runPath } from "../api.js";
import { link } from "../router.js";
import { isFound } from "./search.js";
import { STATUSES, statusOf } from "./status.js";

// The results of the last ended run that was read, so that a step does not fetch them all again.
let kept = {};

/** `column` is set where the list is of a device's latest results, and not of one run. */
export function filterOf({ column = "", status = "", op = "", device = "", q = "" }) {
  return { column, status, op, device, q };
}

export const itemKey = (run, position) => `${run}/${position}`;
export const resultLink = ({ run, position }, filter) => link(`runs/${run}/${position}`, filter);
export const runName = (run) => run.title || run.id;

/** Like the latest results, each names its run. */
export async function resultsOfRun(run, signal) {
  const state = JSON.stringify(run);
  if (kept.state === state) return kept.results;
  const { results } = await get(`${runPath(run.id)}/results`, signal);
  for (const result of results) result.run = run.id;
  if (run.state !== "running") kept = { state, results };
  return results;
}

export async function latestResults(column, signal) {
  return (await get(`matrix/results?${new URLSearchParams({ column })}`, signal)).results;
}

/** Those that the filter keeps, whatever their status. */
export function inScope(results, { op, device, q }) {
  const texts = (result) => [result.name, result.op, result.message, ...result.diagnosis.map((each) => each.cause)];
  return results.filter(
    (result) => (!op || result.op === op) && (!device || result.device === device) && isFound(q, texts(result)),
  );
}

/** A model's nodes stay in graph order; elsewhere what needs attention comes first. */
export function listed(results, filter, run) {
  const rank = (result) => (run?.kind === "model" ? 0 : STATUSES.indexOf(statusOf(result, run)));
  return inScope(results, filter)
    .filter((result) => !filter.status || statusOf(result, run) === filter.status)
    .sort((a, b) => rank(a) - rank(b) || (run ? a.position - b.position : 0));
}

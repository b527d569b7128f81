// The page of one result.
import { get, runPath } from "../api.js";
import { h } from "../dom.js";
import { resultView } from "../parts/result_view.js";
import { badge, statusOf } from "../parts/status.js";
import { steps } from "../parts/steps.js";

export async function resultPage({ query, signal }, id, place) {
  const position = Number(place);
  const [run, { result, content }] = await Promise.all([
    get(runPath(id), signal),
    resultView(id, position, signal, true),
  ]);
  const { back, buttons } = await steps(run, position, query, signal);
  const facts = [result.op, result.device, result.file].filter(Boolean).join(" · ");
  return [
    back,
    h(
      ".heading",
      h("div", h("h1", result.name), h("p.summary", badge(statusOf(result, run)), h("span.muted", facts))),
      buttons,
    ),
    content,
  ];
}

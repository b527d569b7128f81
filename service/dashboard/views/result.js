// The page of one result.
import { get, runPath } from "../api.js";
import { h } from "../dom.js";
import { resultView } from "../parts/result_view.js";
import { badge } from "../parts/status.js";
import { link } from "../router.js";

export async function resultPage({ signal }, id, place) {
  const position = Number(place);
  const [run, { result, content }] = await Promise.all([
    get(runPath(id), signal),
    resultView(id, position, signal, true),
  ]);
  const step = (to, text) => to >= 0 && to < run.total && h("a.button", { href: link(`runs/${id}/${to}`) }, text);
  const facts = [result.op, result.device, result.file].filter(Boolean).join(" · ");
  return [
    h("a.back", { href: link(`runs/${id}`) }, `← ${run.title || id}`),
    h(
      ".heading",
      h("div", h("h1", result.name), h("p.summary", badge(result.status), h("span.muted", facts))),
      h(".controls", step(position - 1, "Previous"), step(position + 1, "Next")),
    ),
    content,
  ];
}

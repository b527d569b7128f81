// One output of a result: its figures, its heat maps and its worst elements.
import { card, h, table } from "../dom.js";
import { count, exact, number, share, tensorType, ulps } from "../format.js";
import { tensorViewer } from "./tensor_viewer.js";

const isWrong = (element) => Number(element.used) > 1;

/** Such an element looks equal to the answer, and yet has an error. */
const isOnlyRounded = (element) => Number(element.used) > 0 && element.oracle === element.actual;

function figure(label, value, ...more) {
  return h(".figure", h("span.muted", label), h("strong", value), more);
}

function figures(diff, dispute) {
  const used = Number(diff.allowed_used);
  const level = h(`span.${used > 1 ? "fail" : "pass"}`);
  level.style.width = `${100 * Math.min(used, 1)}%`;
  const among = `of ${count(diff.elements)}`;
  const under = dispute ? " under the reading" : "";
  return h(
    ".figures",
    dispute?.diff && figure("Disputed elements", count(dispute.diff.mismatches), h("span.muted", among)),
    figure(`Allowed error used${under}`, share(used), h(".bar", level)),
    !dispute?.diff && figure(`Mismatches${under}`, count(diff.mismatches), h("span.muted", among)),
    figure(`Largest error${dispute?.is_same_answer ? "" : under}`, number(diff.max_abs, 3), h("span.muted", ulps(diff.max_ulp))),
  );
}

function elementTable(title, answerTitle, elements, dtype, viewer) {
  if (!elements?.length) return null;
  const rows = elements.map((element) => [
    h(
      "button.quiet.mono",
      { onclick: () => viewer.reveal(element.index), title: "Show in the heat maps" },
      `[${element.index.join(", ")}]`,
    ),
    h("span.mono", exact(element.oracle, dtype)),
    h("span.mono", exact(element.actual, dtype)),
    h("span", share(element.used), isWrong(element) && " (wrong)"),
    h("span.mono", number(element.allowed, 2)),
  ]);
  return [h("h3", title), table(["Index", answerTitle, "Actual", "Used", "Allowed error"], rows)];
}

/** The maps that share the answer's shape, by the server's names. */
function mapTitles(n, answerTitle, isComparable, dispute) {
  if (!isComparable) return { [`oracle${n}`]: answerTitle };
  const [oracle, actual] = [{ [`oracle${n}`]: answerTitle }, { [`actual${n}`]: "Actual" }];
  if (!dispute?.diff) return { ...oracle, ...actual, [`error${n}`]: "Error" };
  const other = dispute.is_same_answer ? {} : oracle;
  return { [`default${n}`]: "Default answer", ...other, ...actual, [`disputed${n}`]: "Error against the default" };
}

/** With a `dispute` the result is `ambiguous`: it is right under a reading, and not by the default answer. */
export function outputCard(result, n, dispute, { path, signal, keepsUrl }) {
  const [type, actualType] = [result.output_types[n], result.actual_types[n]];
  const diff = result.verdict?.outputs[n]?.diff;
  const name = result.spec?.output_names?.[n];
  const heading = [
    `Output ${n}${name ? `: ${name}` : ""} `,
    (type ?? actualType) && h("span.mono.muted", tensorType(type ?? actualType)),
  ];
  if (!type) return diff && card(heading, figures(diff));

  let answerTitle = "Oracle";
  if (result.readings.length) answerTitle = dispute?.is_same_answer ? "Default answer" : "Under the reading";
  const disputed = dispute?.diff?.worst.filter(isWrong);
  const viewer = tensorViewer({
    path,
    signal,
    type,
    tensors: mapTitles(n, answerTitle, diff && result.has_outputs, dispute),
    start: (disputed?.[0] ?? diff?.worst[0])?.index,
    key: keepsUrl && `out${n}`,
  });
  const apart = (kind, title, otherType) =>
    tensorViewer({ path, signal, type: otherType, tensors: { [kind + n]: `${title}, ${tensorType(otherType)}` } })
      .element;
  return h(
    "section.card.output",
    h("h2", heading),
    diff && figures(diff, dispute),
    diff && !result.has_outputs && h("p.muted", "The outputs were too large to store, so only the answer is drawn."),
    diff?.worst.some(isOnlyRounded) &&
      h("p.muted", `Answers are shown rounded to ${type.dtype}. That rounding uses part of the allowed error too.`),
    dispute?.is_same_answer &&
      disputed?.length > 0 &&
      h("p.muted", "The reading keeps the default answer, and allows more error around it."),
    viewer.element,
    !diff && actualType && result.has_outputs && apart("actual", "Actual", actualType),
    dispute && !dispute.diff && apart("default", "Default answer", dispute.default_type),
    elementTable("Disputed elements", "Default answer", disputed, type.dtype, viewer),
    elementTable("Worst elements", answerTitle, diff?.worst, type.dtype, viewer),
  );
}

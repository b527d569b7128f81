// Everything about one result. The case page and the playground both show it.
import { get, getExact, resultPath } from "../api.js";
import { card, fill, h, select, table } from "../dom.js";
import { count, duration, number, share, tensorType, ulps } from "../format.js";
import { link } from "../router.js";
import { tensorViewer } from "./tensor_viewer.js";

/** With `keepsUrl`, the slices in view are kept in the URL. */
export async function resultView(run, position, signal, keepsUrl) {
  const path = resultPath(run, position);
  const result = await getExact(path, signal);
  const program = result.has_program ? await get(`${path}/program`, signal) : null;
  const viewing = { path, signal, keepsUrl };
  const content = [
    findings(result),
    !result.spec && result.verdict?.outputs.map(({ diff }) => diff && figures(diff, result.timing)),
    !result.spec &&
      !result.model &&
      result.status === "pass" &&
      card(null, h("p.empty", "This large node passed, so its tensors were not kept.")),
    result.output_types.map((_, n) => outputSection(result, n, viewing)),
    h(
      ".columns",
      result.spec && specCard(result.spec),
      result.spec && result.output_types.length > 0 && inputCard(result, viewing),
    ),
    program?.passes.length > 0 && wgslCard(program),
    result.spec && replayCard(result, run, path),
  ];
  return { result, content };
}

function findings({ message, status, readings, relative_error, diagnosis, warnings, compilers, subgroups }) {
  if (!message && !warnings.length && !compilers.length) return null;
  const item = (kind, name, detail) => h("li", h("span.muted", kind), " ", h("code", name), detail && ` ${detail}`);
  return h(
    `section.card.findings.${status}`,
    message && h(message.includes("\n") ? "pre" : "p", message),
    relative_error != null &&
      h(
        "p",
        `Relative error: ${number(relative_error, 2)} (root mean square, as a share of the outputs' natural size)`,
      ),
    h(
      "ul",
      readings.map((name) => item("Reading", name)),
      diagnosis.map(({ cause, detail }) => item("Cause", cause, detail)),
      warnings.map(({ cause, detail }) => item("Warning", cause, detail)),
      compilers.length > 0 && item("Compiled by", compilers.join(", ")),
      subgroups.map(({ size, emulated, ok }) =>
        item("Subgroups of", `${size}`, `${ok ? "right" : "wrong"}${emulated ? " (emulated)" : ""}`),
      ),
    ),
  );
}

function figure(label, value, ...more) {
  return h(".figure", h("span.muted", label), h("strong", value), more);
}

function figures(diff, timing) {
  const used = Number(diff.allowed_used);
  const level = h(`span.${used > 1 ? "fail" : "pass"}`);
  level.style.width = `${100 * Math.min(used, 1)}%`;
  return h(
    ".figures",
    figure("Allowed error used", share(used), h(".bar", level)),
    figure("Mismatches", count(diff.mismatches), h("span.muted", `of ${count(diff.elements)}`)),
    figure("Largest error", number(diff.max_abs, 3), h("span.muted", ulps(diff.max_ulp))),
    timing &&
      figure(
        "Kernel time",
        duration(timing.kernel_us),
        h("span.muted", `${number(timing.gb_per_s, 3)} GB/s, ${share(timing.copy_share)} of a copy`),
      ),
  );
}

function outputSection(result, n, { path, signal, keepsUrl }) {
  const type = result.output_types[n];
  const actualType = result.actual_types[n];
  const diff = result.verdict?.outputs[n]?.diff;
  const tensors = { [`oracle${n}`]: "Oracle" };
  if (diff && result.has_outputs) Object.assign(tensors, { [`actual${n}`]: "Actual", [`error${n}`]: "Error" });
  const viewer = tensorViewer({
    path,
    signal,
    shape: type.shape,
    tensors,
    start: diff?.worst[0]?.index,
    key: keepsUrl && `out${n}`,
  });
  const misshapen = !diff && actualType && result.has_outputs;
  const worst = diff?.worst.map((element) => [
    h(
      "button.quiet.mono",
      { onclick: () => viewer.reveal(element.index), title: "Show in the heat maps" },
      `[${element.index.join(", ")}]`,
    ),
    ...[number(element.oracle, 9), number(element.actual, 9), number(element.allowed, 2)].map((text) =>
      h("span.mono", text),
    ),
    [share(element.used), Number(element.used) > 1 && " (wrong)"],
  ]);
  return [
    diff && figures(diff, n === 0 && result.timing),
    card(
      [result.output_types.length > 1 ? `Output ${n} ` : "Output ", h("span.mono.muted", tensorType(type))],
      viewer.element,
      misshapen &&
        tensorViewer({
          path,
          signal,
          shape: actualType.shape,
          tensors: { [`actual${n}`]: `Actual, ${tensorType(actualType)}` },
        }).element,
      worst?.length > 0 && [
        h("h3", "Worst elements"),
        table(["Index", "Oracle", "Actual", "Allowed error", "Used"], worst),
      ],
    ),
  ];
}

const inputName = (spec, n) => spec.input_names?.[n] ?? `input ${n}`;

function valueText(value) {
  if (Array.isArray(value)) return `[${value.map(valueText).join(", ")}]`;
  return typeof value === "object" ? JSON.stringify(value) : number(value);
}

function specCard(spec) {
  const described = (tensor) => [
    tensorType(tensor),
    tensor.values && ` = ${valueText(tensor.values)}`,
    tensor.generate && `, ${tensor.generate.kind}`,
  ];
  const tolerance = (spec.output_tolerances ?? [spec])
    .map(({ atol, rtol }) =>
      atol == null && rtol == null ? "derived for each element" : `atol ${atol ?? 0}, rtol ${rtol ?? 0}`,
    )
    .join("; ");
  const rows = [
    ["operator", `${spec.op}, opset ${spec.opset ?? "newest"}`],
    ...Object.entries(spec.attributes ?? {}).map(([name, value]) => [name, valueText(value)]),
    ...spec.inputs.flatMap((tensor, n) => (tensor ? [[inputName(spec, n), described(tensor)]] : [])),
    ["allowed error", tolerance],
    ...["note", "source"].filter((name) => spec[name]).map((name) => [name, spec[name]]),
  ];
  return card(
    "Case",
    h(
      "dl",
      rows.map(([name, value]) => [h("dt", name), h("dd", value)]),
    ),
  );
}

function inputCard({ spec }, { path, signal, keepsUrl }) {
  const given = spec.inputs.flatMap((tensor, n) =>
    tensor ? [[n, `${inputName(spec, n)}, ${tensorType(tensor)}`]] : [],
  );
  if (!given.length) return null;
  const holder = h("div");
  const show = (n) => {
    const tensors = { [`input${n}`]: inputName(spec, n) };
    fill(
      holder,
      tensorViewer({ path, signal, shape: spec.inputs[n].shape, tensors, key: keepsUrl && `in${n}` }).element,
    );
  };
  show(given[0][0]);
  return card(["Input ", given.length > 1 && select("Input", given, given[0][0], show)], holder);
}

function wgslCard(program) {
  return card(
    "The WGSL that ran",
    program.passes.map((pass, n) => {
      const lines = h("pre.source", { tabindex: 0 });
      // A long shader's lines are made only once its pass is opened.
      const ontoggle = () => {
        if (!lines.firstChild)
          fill(
            lines,
            pass.wgsl.split("\n").map((line) => h("span", `${line}\n`)),
          );
      };
      const title = `Pass ${n + 1}: ${pass.label || pass.entry_point}`;
      return h(
        "details",
        { ontoggle },
        h("summary", title, h("span.muted", ` · ${pass.workgroups.join(" × ")} workgroups`)),
        lines,
      );
    }),
  );
}

function replayCard(result, run, path) {
  const address = (part) => new URL(`v1/${part}`, location.href).href.replaceAll("'", "%27");
  const curl = 'curl -sS -H "Authorization: Bearer $OPVERIFY_TOKEN"';
  const command = `${curl} '${address(`${path}/request`)}' |\n  ${curl} --json @- '${address("verify?outputs=false")}'`;
  const text = h("pre", { tabindex: 0 }, command);
  const copy = async ({ target }) => {
    // The clipboard API is missing on plain http, where selecting the text is the next best thing.
    getSelection().selectAllChildren(text);
    await navigator.clipboard?.writeText(command);
    target.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  const adapter = result.adapter && [
    result.adapter.name,
    result.adapter.backend,
    result.adapter.driver,
    ...result.adapter.features,
  ];
  return card(
    "Replay",
    text,
    h(
      ".controls",
      h("button", { onclick: copy }, "Copy the command"),
      h(
        "a.button",
        { href: `v1/${path}/case`, download: `${result.name.replace(/[^\w.-]+/g, "_")}.json` },
        "Download the case",
      ),
      h("a.button", { href: link("playground", { from: `${run}/${result.position}` }) }, "Open in the playground"),
    ),
    h("p.muted", [...(adapter ?? []), `opverify ${result.version}`].filter(Boolean).join(" · ")),
  );
}

// Everything about one result. The case page and the playground both show it.
import { get, getExact, resultPath } from "../api.js";
import { card, fill, h, select } from "../dom.js";
import { duration, exact, number, share, tensorType } from "../format.js";
import { outputCard } from "./output_card.js";
import { replayCard } from "./replay_card.js";
import { tensorViewer } from "./tensor_viewer.js";

/** With `keepsUrl`, the slices in view are kept in the URL. */
export async function resultView(run, position, signal, keepsUrl) {
  const path = resultPath(run, position);
  const result = await getExact(path, signal);
  const isDisputed = result.readings.length > 0 && result.has_outputs && result.spec;
  const [program, disputes] = await Promise.all([
    result.has_program ? get(`${path}/program`, signal) : null,
    // This needs the oracle again. If that fails, the verdict is still worth showing.
    isDisputed ? getExact(`${path}/disputes`, signal).catch(() => null) : null,
  ]);
  const viewing = { path, signal, keepsUrl };
  const outputs = result.spec ? result.output_types : (result.verdict?.outputs ?? []);
  const content = [
    findings(result),
    !result.spec &&
      !result.model &&
      ["pass", "ambiguous"].includes(result.status) &&
      card(null, h("p.empty", "This large node passed, so its tensors were not kept.")),
    outputs.map((_, n) => outputCard(result, n, disputes?.outputs[n], viewing)),
    h(
      ".columns",
      h("div", result.spec && specCard(result.spec), !result.model && result.status && circumstancesCard(result)),
      result.spec && result.output_types.length > 0 && inputCard(result, viewing),
    ),
    program?.passes.length > 0 && wgslCard(program),
    result.spec && result.status && replayCard(result, run, path),
  ];
  return { result, program, content };
}

function findings({ message, status, readings, relative_error, diagnosis, warnings }) {
  if (!message && !warnings.length) return null;
  const item = (kind, name, detail) => h("li", h("span.muted", kind), " ", h("code", name), detail && ` ${detail}`);
  return h(
    `section.card.findings.${status}`,
    message && h(message.includes("\n") ? "pre" : "p", message),
    status === "ambiguous" &&
      h("p.muted", "ONNX and WGSL can be read in more than one way here. This is not opverify's default reading."),
    relative_error != null &&
      h("p", `Relative error: ${number(relative_error, 2)} (root mean square, as a share of the outputs' size)`),
    h(
      "ul",
      readings.map((name) => item("Reading", name)),
      diagnosis.map(({ cause, detail }) => item("Cause", cause, detail)),
      warnings.map(({ cause, detail }) => item("Warning", cause, detail)),
    ),
  );
}

/** Rows of a name and a value. Those without a value are left out. */
function facts(selector, rows) {
  return h(
    selector,
    rows.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

function circumstancesCard({ device, adapter, compilers, subgroups, timing, version }) {
  const subgroupRun = ({ size, emulated, ok }) =>
    h(`span.badge.${ok ? "pass" : "fail"}`, `${size}: ${ok ? "right" : "wrong"}${emulated ? " (emulated)" : ""}`);
  const speed = ({ kernel_us, gb_per_s, copy_share }) => [
    h("strong", duration(kernel_us)),
    ` for all passes; ${number(gb_per_s, 3)} GB/s, ${share(copy_share)} of a copy`,
  ];
  return card(
    "How it ran",
    facts("dl.prose", [
      ["Computed by", device],
      ["Driver", [adapter?.backend, adapter?.driver].filter(Boolean).join(", ")],
      ["Features", adapter?.features.join(", ")],
      ["Compiled by", compilers.join(", ")],
      ["Subgroup sizes", subgroups.length > 0 && h("span.badges", subgroups.map(subgroupRun))],
      ["Kernel time", timing && speed(timing)],
      ["Judged by", `opverify ${version}`],
    ]),
  );
}

const inputName = (spec, n) => spec.input_names?.[n] ?? `input ${n}`;

function valueText(value, dtype) {
  if (Array.isArray(value)) return `[${value.map((each) => valueText(each, dtype)).join(", ")}]`;
  return typeof value === "object" ? JSON.stringify(value) : exact(value, dtype);
}

function specCard(spec) {
  const described = (tensor) => [
    tensorType(tensor),
    tensor.values && ` = ${valueText(tensor.values, tensor.dtype)}`,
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
    ...["note", "source"].map((name) => [name, spec[name]]),
  ];
  return card("Case", facts("dl", rows));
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
      tensorViewer({ path, signal, type: spec.inputs[n], tensors, key: keepsUrl && `in${n}` }).element,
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

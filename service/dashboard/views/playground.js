// Edit a case, and perhaps a kernel or outputs, and verify it.
import { get, getText, resultPath, send } from "../api.js";
import { card, fill, guarded, h, select } from "../dom.js";
import { fieldsOf, objectText } from "../parts/json_layout.js";
import { resultView } from "../parts/result_view.js";
import { badge } from "../parts/status.js";
import { casePicker } from "../playground/case_picker.js";
import { codeEditor } from "../playground/code_editor.js";
import * as drafts from "../playground/draft.js";
import { kernelCard, withServersFiles } from "../playground/kernel_card.js";
import { lineInJson, placeInKernel } from "../playground/places.js";
import { link, remember } from "../router.js";

const { draft, change } = drafts;
const FIRST_OPERATOR = "Resize";
const CANDIDATES = [
  ["built-in", "Built-in kernels"],
  ["wgsl", "My WGSL"],
  ["outputs", "Pasted outputs"],
];
const OUTPUTS_EXAMPLE = '[{"dtype": "float32", "shape": [2], "values": [1, 2]}]';

/** Loads a stored result with what was judged in it, so that verifying it gives that verdict again. */
async function loadResult(from, signal) {
  const [run, position] = from.split("/");
  const path = resultPath(run, position);
  const result = await get(path, signal);
  const hasOwnProgram = result.origin === "program" && result.has_program;
  // Outputs that were too large to store leave only the case, and an empty editor for them.
  const lacksOutputs = result.origin === "outputs" && !result.has_outputs && result.actual_types.length > 0;
  const text = await getText(`${path}/${lacksOutputs ? "case" : "request"}`, signal);
  const { program, device, ...fields } = fieldsOf(text);
  const changes = { ...drafts.withCase(objectText(fields)), op: result.op, example: null };
  changes.candidate = result.origin === "outputs" ? "outputs" : "built-in";
  if (device) changes.device = JSON.parse(device);
  if (hasOwnProgram) {
    const files = await get(`playground/programs/${encodeURIComponent(run)}/${Number(position)}`, signal);
    Object.assign(changes, withServersFiles(files));
  }
  drafts.replace(changes);
}

function pinsHint() {
  const names = Object.keys(draft.pins).map((name, n) => [n > 0 && ", ", h("code", name)]);
  if (!names.length) return null;
  return drafts.isCaseEdited()
    ? ["The case is edited, so the original's ", names, " no longer count."]
    : ["Until you edit it, this case is also held to its ", names, "."];
}

export async function playgroundPage({ query, signal }) {
  const [{ fixtures }, { devices }] = await Promise.all([get("fixtures", signal), get("devices", signal)]);
  const edited = (changes) => {
    change(changes);
    showState();
  };
  const caseEditor = codeEditor("The case as JSON", (text) => edited({ text }));
  const outputsEditor = codeEditor(
    "The outputs as JSON",
    (outputs) => edited({ outputs, areOutputsEdited: true }),
    OUTPUTS_EXAMPLE,
  );
  const kernel = kernelCard({ onEdit: showState, onLoad: showDraft, onRefusal: showRefusal });
  const picker = casePicker(fixtures, { onLoad: showNewCase, onRefusal: showRefusal, signal });
  const outputsCard = card(
    "Your outputs",
    outputsEditor.element,
    h("p.hint", "One tensor for each output of the operator, written like the inputs."),
  );
  const [hint, caseSays] = [h("p.hint"), h("span.muted")];
  const outdated = h("p.notice", "This verdict is from before your last change. Verify again.");
  const [verdict, refusal] = [h(".verdict"), h("div")];
  const status = h("span.status");
  const button = h("button.primary", { onclick: verify, title: "Ctrl+Enter" }, "Verify");
  const restore = h("button.quiet", { onclick: bringBack }, "Bring back earlier edits");
  const candidates = select("Computed by", CANDIDATES, draft.candidate, async (candidate) => {
    edited({ candidate });
    if (candidate === "wgsl" && !Object.keys(draft.files).length) await kernel.startFrom("template");
  });
  const deviceNames = devices.map(({ id, name }) => [id, name]);
  const deviceMenu = select("Device", deviceNames, draft.device, (device) => edited({ device }));

  /** Everything that follows from the draft, but for the editors' texts. */
  function showState() {
    const field = drafts.candidateInCase();
    candidates.value = draft.candidate;
    candidates.hidden = Boolean(field);
    fill(caseSays, field && ["Judges the case's own ", h("code", field)]);
    kernel.element.hidden = Boolean(field) || draft.candidate !== "wgsl";
    outputsCard.hidden = Boolean(field) || draft.candidate !== "outputs";
    deviceMenu.hidden = devices.length < 2 || Boolean(field) || draft.candidate === "outputs";
    restore.hidden = !drafts.setAside.length;
    fill(hint, pinsHint());
    const isOutdated = verdict.hasChildNodes() && draft.verified !== drafts.fingerprint();
    verdict.classList.toggle("outdated", isOutdated);
    outdated.hidden = !isOutdated;
    status.hidden = isOutdated;
  }

  function showDraft() {
    if (!devices.some(({ id }) => id === draft.device)) change({ device: devices[0]?.id });
    deviceMenu.value = draft.device;
    caseEditor.show(draft.text, "json");
    outputsEditor.show(draft.outputs, "json");
    kernel.show();
    picker.show();
    showState();
  }

  function clearOutcome() {
    [verdict, status, refusal].forEach((part) => fill(part));
    [caseEditor, outputsEditor, kernel].forEach((editor) => editor.unmark());
  }

  function showNewCase() {
    clearOutcome();
    showDraft();
  }

  function bringBack() {
    drafts.bringBack();
    showNewCase();
  }

  /** Under the editor that it is about, or else where the verdict would be. */
  function showRefusal({ message, status: code, field = "" }) {
    clearOutcome();
    showState();
    const place = field === "program.json" || field === "kernel.toml" ? placeInKernel(message, draft.files) : null;
    if (place) kernel.mark(message, place);
    else if (field.startsWith("outputs") && !outputsCard.hidden) {
      outputsEditor.mark(message, lineInJson(message, draft.outputs));
    } else if (code === 422) caseEditor.mark(message, lineInJson(message, draft.text));
    else fill(refusal, h("section.card.findings.error", h("p", message)));
  }

  async function showVerdict(from) {
    const [run, position] = from.split("/");
    const { result, program, content } = await resultView(run, position, signal, false);
    // Another case may have been loaded meanwhile.
    if (draft.result !== from) return;
    clearOutcome();
    fill(status, badge(result.status));
    const name = h("a", { href: link(`runs/${from}`) }, result.name);
    fill(verdict, h("p.summary", badge(result.status), name, h("span.muted", result.device)), content);
    showState();
    if (kernel.element.hidden || !outdated.hidden) return;
    for (const message of [result.message, ...result.diagnosis.map(({ detail }) => detail)]) {
      const place = placeInKernel(message, draft.files, program);
      if (place) return kernel.mark(message, place);
    }
  }

  async function verify() {
    const [verified, loaded] = [drafts.fingerprint(), draft.loadedText];
    button.disabled = true;
    verdict.ariaBusy = "true";
    fill(status, h("span.muted", "Verifying…"));
    status.hidden = false;
    try {
      const run = await send("POST", "playground", drafts.asRequest());
      if (draft.loadedText !== loaded) return;
      change({ result: `${run.id}/0`, verified });
      await showVerdict(draft.result);
    } catch (problem) {
      if (draft.loadedText === loaded) showRefusal(problem);
    } finally {
      button.disabled = false;
      verdict.ariaBusy = null;
    }
  }

  async function openDropped(event) {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    await picker.openFiles(event.dataTransfer.files);
  }

  if (query.from) await loadResult(query.from, signal);
  else if (picker.ops.includes(query.op)) await picker.pickOperator(query.op);
  else if (!draft.text && !draft.loadedText) await picker.pickOperator(FIRST_OPERATOR);
  // Those ask for a case once. A reload is to find the draft, with its edits.
  if (!signal.aborted) remember({ op: null, from: null });
  showDraft();
  // The run may have been deleted since, which is no reason to lose the draft.
  if (draft.verified) showVerdict(draft.result).catch(() => change({ verified: null }));
  addEventListener("dragover", (event) => event.preventDefault(), { signal });
  addEventListener("drop", guarded(openDropped), { signal });
  const verifyOnCtrlEnter = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
  };
  addEventListener("keydown", verifyOnCtrlEnter, { signal });
  const about = "Pick an example, or drop a case file or a kernel's files anywhere. Edit, and verify.";
  return [
    h(".heading", h("div", h("h1", "Playground"), h("p.muted", about)), restore),
    h(
      ".workbench",
      h("section.card.case", picker.element, caseEditor.element, hint),
      kernel.element,
      outputsCard,
      h(".controls.actions", button, candidates, caseSays, deviceMenu, status),
    ),
    h("div", { "aria-live": "polite" }, refusal, outdated, verdict),
  ];
}

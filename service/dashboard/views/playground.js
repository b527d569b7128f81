// Edit a case, and perhaps its WGSL, and verify it.
import { get, getText, request, resultPath, runPath, send } from "../api.js";
import { card, fill, guarded, h, select } from "../dom.js";
import { laidOut } from "../parts/json_layout.js";
import { resultView } from "../parts/result_view.js";
import { badge } from "../parts/status.js";
import { wgslEditor } from "../parts/wgsl_editor.js";
import { link, remember } from "../router.js";

const FIRST_EXAMPLE = "linear_align_corners_f32";
const LONGEST_TITLE = 300;
// Cases stay text throughout: parsing them here would round int64 values and lose -0.
const withField = (object, name, text) => `${JSON.stringify(object).slice(0, -1)},"${name}":${text}}`;

export async function playgroundPage({ query, signal }) {
  const [{ fixtures }, { devices }] = await Promise.all([get("fixtures", signal), get("devices", signal)]);
  const editor = h("textarea.mono", { rows: 16, spellcheck: "false", "aria-label": "The case as JSON" });
  const examples = h("span.grow");
  const outcome = h("div", { "aria-live": "polite" });
  const wgsl = wgslEditor();
  const wgslCard = card(
    ["Your WGSL", h("button.quiet.aside", { onclick: copyBuiltIn }, "Start from the built-in kernels")],
    wgsl.element,
  );
  const state = { device: devices[0]?.id, candidate: "built-in" };
  const candidates = select(
    "Computed by",
    [
      ["built-in", "Built-in kernels"],
      ["wgsl", "My WGSL"],
    ],
    "",
    setCandidate,
  );

  function setCandidate(candidate) {
    state.candidate = candidate;
    candidates.value = candidate;
    wgslCard.hidden = candidate !== "wgsl";
  }

  /** Fills the menu of examples. `load(n)` gives the text of the nth. */
  async function offer(names, load, first = 0) {
    const choose = async (n) => (editor.value = laidOut(await load(Number(n))));
    fill(
      examples,
      select(
        "Example",
        names.map((name, n) => [n, name]),
        first,
        choose,
      ),
    );
    await choose(first);
  }

  function pickOperator(op) {
    remember({ op, from: null });
    const own = fixtures.filter((fixture) => fixture.op === op);
    const first = Math.max(
      own.findIndex(({ name }) => name === FIRST_EXAMPLE),
      0,
    );
    return offer(
      own.map(({ name }) => name),
      (n) => getText(`fixtures/${op}/${encodeURIComponent(own[n].name)}`, signal),
      first,
    );
  }

  async function openFile(file) {
    const { cases, names, problems } = await send("POST", "convert", {
      text: await file.text(),
      name: file.name,
      op: operators.value,
    });
    fill(
      outcome,
      problems.length > 0 &&
        h(
          "section.card.findings.error",
          h(
            "ul",
            problems.map((problem) => h("li", problem)),
          ),
        ),
    );
    if (cases.length) await offer(names, (n) => cases[n]);
  }

  async function openDropped(event) {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    await openFile(event.dataTransfer.files[0]);
  }

  /** Stores the case as a run of its own. Returns its id. */
  async function submit(fields) {
    const { cases, names, problems } = await send("POST", "convert", { text: editor.value, name: "playground" });
    if (cases.length !== 1 || problems.length) throw new Error(problems[0] ?? "The editor must hold one case.");
    const submission = { device: state.device, time: true, ...(await fields(cases[0])) };
    const run = await send("POST", "runs", {
      kind: "playground",
      title: `Playground: ${names[0]}`.slice(0, LONGEST_TITLE),
      total: 1,
    });
    try {
      await request("PUT", resultPath(run.id, 0), { body: withField(submission, "case", cases[0]) });
    } finally {
      await send("POST", `${runPath(run.id)}/finish`);
    }
    return run.id;
  }

  async function ownProgram(text) {
    const { outputs } = await send("POST", "oracle", text);
    return { program: wgsl.program(JSON.parse(text).inputs, outputs) };
  }

  async function copyBuiltIn() {
    const run = await submit(() => ({}));
    wgsl.load(await get(`${resultPath(run, 0)}/program`, signal));
  }

  async function verify() {
    button.disabled = true;
    try {
      const run = await submit(state.candidate === "wgsl" ? ownProgram : () => ({}));
      remember({ from: `${run}/0` });
      const { result, content } = await resultView(run, 0, signal, false);
      fill(
        outcome,
        h(
          "p.summary",
          badge(result.status),
          h("a", { href: link(`runs/${run}/0`) }, result.name),
          h("span.muted", result.device),
        ),
        content,
      );
    } catch (problem) {
      fill(outcome, h("section.card.findings.error", h("p", problem.message)));
    } finally {
      button.disabled = false;
    }
  }

  const ops = [...new Set(fixtures.map((fixture) => fixture.op))].sort();
  const op = ops.includes(query.op) ? query.op : "Resize";
  const operators = select("Operator", ops, op, pickOperator);
  const button = h("button.primary", { onclick: verify, title: "Ctrl+Enter" }, "Verify");
  const chooser = h("input", {
    type: "file",
    accept: ".json,.jsonc,.json5",
    hidden: true,
    onchange: ({ target }) => openFile(target.files[0]),
  });
  setCandidate("built-in");
  if (query.from) {
    const path = resultPath(...query.from.split("/"));
    const [text, { name, origin, op }] = await Promise.all([getText(`${path}/case`, signal), get(path, signal)]);
    operators.value = op;
    await offer([name], () => text);
    if (origin === "program") {
      wgsl.load(await get(`${path}/program`, signal));
      setCandidate("wgsl");
    }
  } else {
    await pickOperator(op);
  }
  addEventListener("dragover", (event) => event.preventDefault(), { signal });
  addEventListener("drop", guarded(openDropped), { signal });
  const verifyOnCtrlEnter = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
  };
  addEventListener("keydown", verifyOnCtrlEnter, { signal });
  return [
    h(
      ".heading",
      h(
        "div",
        h("h1", "Playground"),
        h("p.muted", "Pick an example or drop a case file anywhere, edit it, and verify."),
      ),
    ),
    card(
      null,
      h(".controls", operators, examples, h("button", { onclick: () => chooser.click() }, "Open a file"), chooser),
      editor,
    ),
    wgslCard,
    h(
      ".controls.spaced",
      button,
      candidates,
      devices.length > 1 &&
        select(
          "Device",
          devices.map(({ id, name }) => [id, name]),
          "",
          (id) => (state.device = id),
        ),
    ),
    outcome,
  ];
}

// Where the playground's cases come from: the bundled examples, and the user's files.
import { getText, send } from "../api.js";
import { fill, h, select } from "../dom.js";
import { operatorOptions } from "../format.js";
import { change, draft, replace, withCase, withFiles } from "./draft.js";

const FIRST_EXAMPLE = "linear_align_corners_f32";
const isKernelFile = ({ name }) => /\.(wgsl|toml)$/.test(name);

/** A menu whose choice may be none of its items, which are pairs of a value and a text. */
function menu(label, items, chosen, onchange) {
  const options = items.some(([value]) => value === chosen) ? items : [["", `${label}…`], ...items];
  return select(label, options, chosen, (item) => item && onchange(item));
}

/** `onLoad` follows each change of the draft. `onRefusal` gets the error of a file that is now in the editor. */
export function casePicker(fixtures, { onLoad, onRefusal, signal }) {
  const ops = [...new Set(fixtures.map((fixture) => fixture.op))].sort();
  const menus = h("span.controls.grow");
  const notes = h("div");
  // The cases of the file that was opened last.
  let opened = null;
  let latestChoice = 0;

  const examplesOf = (op) => fixtures.filter((fixture) => fixture.op === op).map(({ name }) => name);

  function load(changes) {
    replace(changes);
    fill(notes);
    onLoad();
  }

  async function pickExample(op, name) {
    const choice = ++latestChoice;
    const text = await getText(`fixtures/${op}/${encodeURIComponent(name)}`, signal);
    if (choice !== latestChoice) return;
    opened = null;
    load({ ...withCase(text), op, example: name });
  }

  function pickOperator(op) {
    const names = examplesOf(op);
    return pickExample(op, names.includes(FIRST_EXAMPLE) ? FIRST_EXAMPLE : names[0]);
  }

  function pickOpened(n) {
    const text = opened.cases[n];
    opened.chosen = n;
    load({ ...withCase(text), op: JSON.parse(text).op, example: null });
  }

  function askForOperator(file) {
    const choices = menu("The file's operator", operatorOptions(ops), null, (op) => openCases(file, op));
    fill(notes, h("p.notice.controls", `${file.name} does not name its operator. Which is it?`, choices));
  }

  async function openCases(file, op) {
    latestChoice++;
    let converted;
    try {
      converted = await send("POST", "convert", { ...file, op });
    } catch (problem) {
      if (problem.status !== 422) throw problem;
      if (problem.field === "op" && !op) return askForOperator(file);
      converted = { cases: [], problems: [problem.message] };
    }
    const { cases, problems } = converted;
    opened = cases.length ? converted : null;
    if (opened) pickOpened(0);
    else load({ ...withCase("{}"), text: file.text, loadedText: file.text, op: null, example: null });
    if (!opened && problems.length === 1) return onRefusal({ message: problems[0], status: 422 });
    const items = problems.map((problem) => h("li", problem));
    fill(notes, items.length > 0 && h(".notice", `Cases of ${file.name} that cannot be read:`, h("ul", items)));
  }

  async function openFiles(chosen) {
    const files = await Promise.all([...chosen].map(async (file) => ({ name: file.name, text: await file.text() })));
    const kernel = Object.fromEntries(files.filter(isKernelFile).map(({ name, text }) => [name, text]));
    if (Object.keys(kernel).length) {
      // With a kernel.toml they are a whole kernel. Shaders alone join the present one.
      load(withFiles("kernel.toml" in kernel ? kernel : { ...draft.files, ...kernel }));
      change({ areFilesEdited: true });
    }
    const cases = files.find((file) => !isKernelFile(file));
    if (cases) await openCases(cases);
  }

  async function onchange() {
    const files = [...chooser.files];
    // Otherwise choosing the same file again would be no change.
    chooser.value = "";
    await openFiles(files);
  }

  function show() {
    const focused = [...menus.children].indexOf(document.activeElement);
    const examples = examplesOf(draft.op).map((name) => [name, name]);
    fill(
      menus,
      menu("Operator", operatorOptions(ops), draft.op, pickOperator),
      opened
        ? select("Example", [...opened.names.entries()], opened.chosen, pickOpened)
        : menu("Example", examples, draft.example, (name) => pickExample(draft.op, name)),
    );
    menus.children[focused]?.focus();
  }

  const chooser = h("input", { type: "file", multiple: true, hidden: true, onchange });
  return {
    element: [h(".controls", menus, h("button", { onclick: () => chooser.click() }, "Open files"), chooser), notes],
    ops,
    show,
    pickOperator,
    openFiles,
  };
}

// The files of the user's kernel: a kernel folder's templates, or a finished Program.
import { send } from "../api.js";
import { fill, h } from "../dom.js";
import { laidOut } from "../parts/json_layout.js";
import { codeEditor } from "./code_editor.js";
import { change, draft, replace, withFiles } from "./draft.js";

const PROGRAM_FILE = "program.json";
const isShader = (name) => name.endsWith(".wgsl");

/** The changes that load files as the server sends them. */
export function withServersFiles({ files }) {
  return withFiles(PROGRAM_FILE in files ? { ...files, [PROGRAM_FILE]: laidOut(files[PROGRAM_FILE]) } : files);
}

/** `onEdit` follows a keystroke, `onLoad` a change of files, and `onRefusal` a case for which there are none. */
export function kernelCard({ onEdit, onLoad, onRefusal }) {
  const tabs = h(".tabs", { role: "group", "aria-label": "Files" });
  const hint = h("p.hint");
  const editor = codeEditor("The kernel's file", (text) => {
    change({ files: { ...draft.files, [current]: text }, areFilesEdited: true });
    onEdit();
  });
  let current;

  function open(name) {
    const names = Object.keys(draft.files).sort((one, other) => isShader(other) - isShader(one));
    current = names.includes(name) ? name : names[0];
    const tab = (each) =>
      h("button.mono", { "aria-pressed": String(each === current), onclick: () => openByHand(each) }, each);
    fill(tabs, names.map(tab), h("button", { onclick: addFile, "aria-label": "Add a file" }, "+"));
    editor.element.hidden = !current;
    if (current) editor.show(draft.files[current], current.match(/\.(json|toml)$/)?.[1] ?? "wgsl");
    fill(
      hint,
      PROGRAM_FILE in draft.files
        ? "A finished Program. Its sizes and uniforms, in program.json, fit one case."
        : "A kernel folder, as opverify init writes it. Its templates follow the case.",
    );
  }

  function openByHand(name) {
    open(name);
    tabs.querySelector("[aria-pressed=true]").focus();
  }

  function addFile() {
    const name = prompt("The new file's name", "common.wgsl")?.trim();
    if (!name) return;
    change({ files: { [name]: "", ...draft.files } });
    openByHand(name);
    onEdit();
  }

  async function startFrom(source) {
    try {
      replace(withServersFiles(await send("POST", `playground/${source}`, { case: draft.text, device: draft.device })));
      onLoad();
    } catch (problem) {
      onRefusal(problem);
    }
  }

  return {
    element: h(
      "section.card",
      h(
        "h2",
        "Your WGSL",
        h(
          "span.aside.controls",
          h("button.quiet", { onclick: () => startFrom("template") }, "Start from a template"),
          h("button.quiet", { onclick: () => startFrom("built-in") }, "Start from the built-in kernels"),
        ),
      ),
      tabs,
      editor.element,
      hint,
    ),
    startFrom,
    show: () => open(current),
    unmark: editor.unmark,
    mark(message, { name, line }) {
      open(name);
      editor.mark(message, line);
    },
  };
}

// A text editor with line numbers, colours, and a problem marked on its line.
// The component is prism-code-editor (MIT licence, in its folder); scripts/fetch_editor.py fetches it.
import { h } from "../dom.js";
import { defaultKeymap, editHistory, editorCommands } from "../vendor/prism-code-editor/extensions/commands/index.js";
import { createEditor } from "../vendor/prism-code-editor/index.js";
import "../vendor/prism-code-editor/languages/json.js";
import "../vendor/prism-code-editor/languages/toml.js";
import "../vendor/prism-code-editor/languages/wgsl.js";
import "../vendor/prism-code-editor/prism/languages/json.js";
import "../vendor/prism-code-editor/prism/languages/toml.js";
import "../vendor/prism-code-editor/prism/languages/wgsl.js";

// Colouring a longer text would make each keystroke slow.
const MOST_COLOURED_CHARACTERS = 100_000;
// Ctrl+Enter verifies.
const { "Mod+Enter": _, ...KEYS } = defaultKeymap;

/** `onEdit` gets the text whenever the user has changed it. */
export function codeEditor(label, onEdit, placeholder = "") {
  const editor = createEditor(null, { language: "text", value: "" }, editorCommands(KEYS), editHistory());
  const problem = h("p.editor-problem", { role: "alert", hidden: true });
  let known = "";
  Object.assign(editor.textarea, { ariaLabel: label, placeholder });

  function unmark() {
    problem.hidden = true;
    editor.wrapper.querySelector(".has-problem")?.classList.remove("has-problem");
  }

  editor.on("update", (text) => {
    if (text === known) return;
    known = text;
    unmark();
    onEdit(text);
  });
  return {
    element: h(".editor", editor.container, problem),
    unmark,
    show(text, language) {
      // A textarea turns every line ending into \n, which is no edit.
      known = text.replace(/\r\n?/g, "\n");
      const colours = text.length > MOST_COLOURED_CHARACTERS ? "text" : language;
      editor.setOptions({ value: known, language: colours, wordWrap: language === "json" });
      unmark();
    },
    /** Shows `message` under the text, and marks the line if that is known. */
    mark(message, line) {
      unmark();
      Object.assign(problem, { textContent: message, hidden: false });
      const marked = line > 0 ? editor.lines[Math.min(line, editor.lines.length - 1)] : null;
      marked?.classList.add("has-problem");
      if (marked) editor.container.scrollTop = marked.offsetTop - editor.container.clientHeight / 2;
      problem.scrollIntoView({ block: "nearest" });
    },
  };
}

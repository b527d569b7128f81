// How to get a result again: a command, the case as a file, and the playground.
import { card, h } from "../dom.js";
import { link } from "../router.js";

const CURL = 'curl -sS --fail-with-body -H "Authorization: Bearer $OPVERIFY_TOKEN"';

const address = (part) => `'${new URL(`v1/${part}`, location.href).href.replaceAll("'", "%27")}'`;

/** Whether the server has what was judged. */
const isOnServer = ({ origin, has_outputs, has_program }) =>
  origin === "built-in" || (origin === "program" ? has_program : has_outputs);

/** What --with was, where the candidate's name tells. Anyone can name a candidate, so no `command:` is passed on. */
function candidateArgument(name) {
  if (/^python:[\w./-]+:\w+$/.test(name)) return name;
  const provider = name?.match(/^onnxruntime \S+ (cpu|webgpu)/)?.[1];
  return provider ? `onnxruntime:${provider}` : '"${CANDIDATE:?set it to what --with was}"';
}

function commandFor(result, path) {
  if (isOnServer(result)) {
    return `${CURL} ${address(`${path}/request`)} |\n  ${CURL} --json @- ${address("verify?outputs=false")}`;
  }
  const download = `${CURL} ${address(`${path}/case`)} -o replayed-case.json`;
  return `${download} &&\n  opverify check replayed-case.json --with ${candidateArgument(result.device)}`;
}

export function replayCard(result, run, path) {
  const command = commandFor(result, path);
  const text = h("pre", { tabindex: 0 }, command);
  const copy = async ({ target }) => {
    // The clipboard API is missing on plain http, where selecting the text is the next best thing.
    getSelection().selectAllChildren(text);
    await navigator.clipboard?.writeText(command);
    target.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  return card(
    "Replay",
    !isOnServer(result) &&
      h("p.muted", "The server has neither this candidate nor its outputs, so run this where the candidate is."),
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
  );
}

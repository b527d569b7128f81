// What the playground holds. It lasts as long as the tab: through other pages, reloads and signing in again.
import { toast } from "../dom.js";
import { fieldsOf, laidOut, objectText } from "../parts/json_layout.js";

const STORAGE_KEY = "playground";
const MOST_SET_ASIDE = 10;
// What a case says about its own answer. That is true of the case as it was written, and not of an edited one.
const PINS = ["expected", "expected_tolerance", "declared", "atol", "rtol", "output_tolerances"];
// Empty `readings` only forbid an `ambiguous`. Named ones are part of what the case means.
const isPin = ([name, text]) => PINS.includes(name) || (name === "readings" && text === "[]");

const EMPTY = {
  text: "",
  // The text as it was loaded, and the pinned fields that were taken out of it.
  loadedText: "",
  pins: {},
  // "built-in", "wgsl" or "outputs".
  candidate: "built-in",
  outputs: "",
  files: {},
  areFilesEdited: false,
  areOutputsEdited: false,
  // The result that the draft last gave, as "run/position".
  result: null,
  // A fingerprint of the request that gave it.
  verified: null,
};

const stored = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
export const draft = { ...EMPTY, ...stored?.draft };
/** Earlier drafts whose edits were replaced, the latest last. */
export const setAside = stored?.setAside ?? [];
let isStored = true;

/** Returns false if the browser has no room for it. */
function store(state) {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(state));
    return true;
  } catch {
    return false;
  }
}

export function change(changes) {
  Object.assign(draft, changes);
  const wasStored = isStored;
  isStored = store({ draft, setAside }) || store({ draft });
  // A kernel is worth more than a large case, which came from a file or a result anyway.
  if (!isStored) store({ draft: { files: draft.files, areFilesEdited: draft.areFilesEdited } });
  if (wasStored && !isStored) toast("This case is too large for the browser to keep. A reload would lose edits to it.");
}

export const isCaseEdited = () => draft.text !== draft.loadedText;

/** Like `change`, but edits that this overwrites can be brought back. */
export function replace(changes) {
  const overwrites = (name) => name in changes && JSON.stringify(changes[name]) !== JSON.stringify(draft[name]);
  const isEdited = { text: isCaseEdited(), files: draft.areFilesEdited, outputs: draft.areOutputsEdited };
  if (Object.keys(isEdited).some((name) => isEdited[name] && overwrites(name))) {
    setAside.push({ ...draft });
    if (setAside.length > MOST_SET_ASIDE) setAside.shift();
  }
  change(changes);
}

/** What is in the editors now takes its turn behind the others that are set aside. */
export function bringBack() {
  const earlier = setAside.pop();
  if (isCaseEdited() || draft.areFilesEdited || draft.areOutputsEdited) setAside.unshift({ ...draft });
  change(earlier);
}

export const withFiles = (files) => ({ files, areFilesEdited: false, candidate: "wgsl" });

/** The changes that load a case, or a body for /v1/verify, from compact JSON. */
export function withCase(compact) {
  const { outputs, ...fields } = fieldsOf(compact);
  const part = (wanted) => Object.fromEntries(Object.entries(fields).filter((field) => isPin(field) === wanted));
  const text = laidOut(objectText(part(false)));
  // Outputs belong to one case, and a kernel does not.
  const candidate = outputs ? "outputs" : draft.candidate.replace("outputs", "built-in");
  const ofOutputs = { outputs: outputs ? laidOut(outputs) : "", areOutputsEdited: false };
  return { text, loadedText: text, pins: part(true), candidate, ...ofOutputs, result: null, verified: null };
}

/** The field in which the case's own text says what is to be judged, if it does. */
export function candidateInCase() {
  const fields = fieldsOf(draft.text);
  return ["outputs", "program", "candidate"].find((name) => fields[name] && fields[name] !== "null");
}

/** The body for /v1/playground. */
export function asRequest() {
  const isPinned = !isCaseEdited() && Object.keys(draft.pins).length > 0;
  const body = { case: isPinned ? objectText({ ...fieldsOf(draft.text), ...draft.pins }) : draft.text };
  const candidate = candidateInCase() ? null : draft.candidate;
  if (candidate === "outputs") return { ...body, outputs: draft.outputs };
  return { ...body, device: draft.device, ...(candidate === "wgsl" && { files: draft.files }) };
}

/** Tells whether the editors still hold what a verdict was about, without keeping all of it twice (FNV-1a). */
export function fingerprint() {
  const text = JSON.stringify(asRequest());
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return `${text.length}:${hash}`;
}

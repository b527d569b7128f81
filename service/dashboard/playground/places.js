// Finds the line of an editor that a message is about.

const lineWith = (text, piece) => text.split("\n").findIndex((line) => line.includes(piece)) + 1;

/** In JSON: the line that the message names, or else the first with a key that it names. 0 if there is none. */
export function lineInJson(message, text) {
  const stated = message.match(/\bline (\d+)/);
  if (stated) return Number(stated[1]);
  const [field] = message.split(": ", 1);
  const keys = [message.match(/unknown \w+ '([^']+)'/)?.[1], ...(field.match(/[A-Za-z_]\w*/g) ?? []).toReversed()];
  const line = keys.map((key) => key && lineWith(text, `"${key}"`)).find(Boolean) ?? 0;
  // A list that is laid out has an item on each line.
  const item = field.match(/^inputs\[(\d+)\]/);
  const list = lineWith(text, '"inputs": [');
  return item && text.split("\n")[list - 1]?.endsWith("[") ? list + 1 + Number(item[1]) : line;
}

/** A compiler counts the lines of the rendered WGSL, which loops and includes make differ from the template's. */
function lineInTemplate(line, rendered, template) {
  const [renderedLines, lines] = [rendered, template].map((text) => text.trimEnd().split("\n"));
  if (renderedLines.length === lines.length) return line;
  const first = lines.indexOf(renderedLines[line - 1]);
  return first === lines.lastIndexOf(renderedLines[line - 1]) ? first + 1 : 0;
}

/** The first of a kernel's files that the message names, and the line in it. `program` is what they made, if any. */
export function placeInKernel(message, files, program) {
  const mentioned = Object.keys(files).filter((name) => message.includes(name));
  const [name] = mentioned.sort((one, other) => message.indexOf(one) - message.indexOf(other));
  if (!name) return null;
  if (name.endsWith(".json")) return { name, line: lineInJson(message.slice(name.length + 2), files[name]) };
  const line = Number(message.match(/(?:wgsl:|\bline )(\d+)/)?.[1] ?? 0);
  const rendered = program?.passes.find((pass) => pass.label === name)?.wgsl;
  if (line) return { name, line: rendered ? lineInTemplate(line, rendered, files[name]) : line };
  const quoted = message.match(/(['"])(.+?)\1/)?.[2];
  return { name, line: quoted ? lineWith(files[name], quoted) : 0 };
}

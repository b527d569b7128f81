// JSON as text. Parsing it here would round int64 values and lose -0.

const STRUCTURE = /"[^"\\]*(?:\\.[^"\\]*)*"|\[\]|\{\}|[[\]{},:]/g;
const isOpening = (token) => token === "[" || token === "{";
const isClosing = (token) => token === "]" || token === "}";

/** Breaks compact JSON between a case's fields and between the items of its lists, and nowhere deeper. */
export function laidOut(text) {
  const open = [];
  const breaks = () => open.length === 1 || (open.length === 2 && open.join("") === "{[");
  const newLine = (depth) => `\n${"  ".repeat(depth)}`;
  return text.replace(STRUCTURE, (token) => {
    if (isOpening(token)) {
      open.push(token);
      return breaks() ? token + newLine(open.length) : token;
    }
    if (isClosing(token)) {
      const before = breaks() ? newLine(open.length - 1) : "";
      open.pop();
      return before + token;
    }
    if (token === ",") return breaks() ? `,${newLine(open.length)}` : ", ";
    return token === ":" ? ": " : token;
  });
}

/** The text of each field of an object, by its name. */
export function fieldsOf(text) {
  const fields = {};
  let depth = 0;
  let word, name, start;
  for (const { 0: token, index } of text.matchAll(STRUCTURE)) {
    if (depth === 1 && token === ":") [name, start] = [word?.slice(1, -1), index + 1];
    if (depth === 1 && name && (token === "," || token === "}")) fields[name] = text.slice(start, index).trim();
    depth += isOpening(token) - isClosing(token);
    word = token;
  }
  return fields;
}

/** The inverse of `fieldsOf`. */
export const objectText = (fields) => `{${Object.entries(fields).map(([name, text]) => `"${name}":${text}`)}}`;

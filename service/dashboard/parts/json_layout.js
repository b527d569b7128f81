/** Breaks compact JSON between a case's fields and between its tensors, and nowhere deeper. */
export function laidOut(text) {
  const open = [];
  const breaks = () => open.length === 1 || (open.length === 2 && open[1] === "[");
  const newLine = (depth) => `\n${"  ".repeat(depth)}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\[\]|[[\]{},:]/g, (token) => {
    if (token === "[" || token === "{") {
      open.push(token);
      return breaks() ? token + newLine(open.length) : token;
    }
    if (token === "]" || token === "}") {
      const before = breaks() ? newLine(open.length - 1) : "";
      open.pop();
      return before + token;
    }
    if (token === ",") return breaks() ? `,${newLine(open.length)}` : ", ";
    return token === ":" ? ": " : token;
  });
}

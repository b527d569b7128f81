// Searching a list by words.
import { h } from "../dom.js";

export function searchBox(placeholder, value, onchange) {
  const oninput = ({ target }) => onchange(target.value);
  return h("input.grow", { type: "search", "aria-label": "Search", placeholder, value, oninput });
}

/** Whether each word of the query is in one of the texts. */
export function isFound(query, texts) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const searched = words.length ? texts.join(" ").toLowerCase() : "";
  return words.every((word) => searched.includes(word));
}

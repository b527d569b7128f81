// A list of any length that holds only the rows in view.
import { h } from "../dom.js";

const ROW_HEIGHT = 52;
const SPARE_ROWS = 12;

/**
 * Items are compared by identity, so a row that stays keeps its element and with it the focus.
 * `keyOf` gives the name under which a "reveal" event asks for an item.
 */
export function longList(label, renderRow, signal, keyOf = () => null) {
  const element = h("ol.rows", { "aria-label": label });
  const shown = new Map();
  let items = [];

  function draw() {
    const first = Math.max(Math.floor(-element.getBoundingClientRect().top / ROW_HEIGHT) - SPARE_ROWS, 0);
    const visible = items.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    const wanted = new Set(visible);
    for (const [item, row] of shown) {
      if (wanted.has(item)) continue;
      shown.delete(item);
      row.remove();
    }
    let next = element.firstChild;
    visible.forEach((item, offset) => {
      if (!shown.has(item)) shown.set(item, h("li", renderRow(item)));
      const row = shown.get(item);
      Object.assign(row, { ariaPosInSet: first + offset + 1, ariaSetSize: items.length });
      row.style.top = `${(first + offset) * ROW_HEIGHT}px`;
      if (row === next) next = next.nextSibling;
      else element.insertBefore(row, next);
    });
  }

  function reveal({ detail: key }) {
    const index = items.findIndex((item) => keyOf(item) === key);
    if (index < 0) return;
    const top = element.getBoundingClientRect().top + index * ROW_HEIGHT;
    if (top < ROW_HEIGHT || top > innerHeight - ROW_HEIGHT) scrollBy(0, top - innerHeight / 2);
    draw();
    shown.get(items[index]).querySelector("a").focus({ preventScroll: true });
  }

  addEventListener("reveal", reveal, { signal });
  addEventListener("scroll", draw, { signal, passive: true });
  addEventListener("resize", draw, { signal });
  element.addEventListener("keydown", (event) => {
    const row = event.target.closest("li");
    const target = { ArrowDown: row?.nextSibling, ArrowUp: row?.previousSibling }[event.key];
    if (!target) return;
    event.preventDefault();
    target.querySelector("a").focus();
  });
  return {
    element,
    /** Has the next `show` make every row anew. */
    clear() {
      shown.clear();
      element.replaceChildren();
    },
    show(newItems) {
      items = newItems;
      element.style.height = `${items.length * ROW_HEIGHT}px`;
      draw();
    },
  };
}

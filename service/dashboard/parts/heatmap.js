// One plane of one tensor on a canvas, with its axes and its legend.
import { fill, h } from "../dom.js";
import { clamp } from "../numbers.js";
import { css, inkOn } from "./colours.js";

// Lengths are in the canvas's pixels, of which about two make one on the page.
const WIDTH = 640;
const LEAST_HEIGHT = 128;
const TALLEST_CELL = 160;
const TICK_HEIGHT = 40;
const FONT_SIZES = [26, 22, 19];
const LEAST_CELL_FOR_SIGN = 16;
// Cells show their values as text in planes up to this size.
const MOST_LABELLED_COLUMNS = 8;
const MOST_LABELLED_ROWS = 16;
const MOST_TICKS = 8;
const MOST_TICK_CHARACTERS = 32;
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** A number that does not fit is left out: cut short, it could look like another. */
function write(pen, text, x, y, room) {
  const fits = (size) => {
    pen.font = `${size}px system-ui, sans-serif`;
    return pen.measureText(text).width <= room;
  };
  pen.fillText(FONT_SIZES.some(fits) ? text : "…", x, y);
}

function paint(canvas, { rows, columns }, looks, labelOf) {
  const forSquareCells = Math.round((WIDTH * rows) / Math.max(columns, 1));
  const forTicks = TICK_HEIGHT * Math.min(rows, MOST_TICKS);
  canvas.height = clamp(Math.max(Math.min(forSquareCells, TALLEST_CELL * rows), forTicks), LEAST_HEIGHT, WIDTH);
  const pen = Object.assign(canvas.getContext("2d"), { textAlign: "center", textBaseline: "middle" });
  const isLabelled = columns <= MOST_LABELLED_COLUMNS && rows <= MOST_LABELLED_ROWS;
  const span = (cell, cells, length) => [cell, cell + 1].map((edge) => Math.round((edge * length) / cells));
  looks.forEach(({ colour, sign }, n) => {
    const [left, right] = span(n % columns, columns, WIDTH);
    const [top, bottom] = span(Math.floor(n / columns), rows, canvas.height);
    pen.fillStyle = css(colour);
    pen.fillRect(left, top, right - left, bottom - top);
    pen.fillStyle = inkOn(colour);
    const middle = [(left + right) / 2, (top + bottom) / 2];
    const side = Math.min(right - left, bottom - top);
    if (isLabelled) write(pen, labelOf(n), ...middle, right - left - 6);
    else if (sign && side >= LEAST_CELL_FOR_SIGN) {
      pen.font = `${Math.min(0.7 * side, FONT_SIZES[0])}px system-ui, sans-serif`;
      pen.fillText(sign, ...middle);
    }
  });
}

/** The indices at which some of the cells begin. `side` is the style that places them. */
function ticks(cells, start, step, side) {
  const characters = String(start + cells * step).length + 1;
  const most = side === "top" ? MOST_TICKS : Math.min(MOST_TICKS, Math.floor(MOST_TICK_CHARACTERS / characters));
  const every = 2 ** Math.max(Math.ceil(Math.log2(cells / most)), 0);
  return Array.from({ length: Math.ceil(cells / every) }, (_, n) => {
    const tick = h("span", String(start + n * every * step));
    tick.style[side] = `${(100 * (n * every + 0.5)) / cells}%`;
    return tick;
  });
}

function legendOf(scale, looks) {
  const ramp = h("span.ramp");
  ramp.style.background = scale.gradient;
  const keys = [...new Set(looks.filter((look) => look.sign))].map(({ colour, sign, meaning }) => {
    const swatch = h("span.swatch", { "aria-hidden": "true" }, sign);
    Object.assign(swatch.style, { background: css(colour), color: inkOn(colour) });
    return h("span.key", swatch, meaning);
  });
  return [scale.ends.length > 0 && h(".range", h("span", scale.ends[0]), ramp, h("span", scale.ends[1])), keys];
}

/** `onPoint` and `onZoom` get a cell as [row, column]. A mouse points by moving and zooms by clicking; a tap points. */
export function heatmap(title, { onPoint, onZoom }) {
  let map, cursor, pointerType;
  const cellAt = (event) => {
    const box = canvas.getBoundingClientRect();
    const place = (offset, extent, cells) => clamp(Math.floor((offset / extent) * cells), 0, cells - 1);
    return [
      place(event.clientY - box.top, box.height, map.rows),
      place(event.clientX - box.left, box.width, map.columns),
    ];
  };
  const canvas = h("canvas", {
    width: WIDTH,
    height: WIDTH,
    tabindex: 0,
    role: "img",
    "aria-label": `${title} as a heat map. Arrow keys read values, Enter zooms in.`,
    onpointerdown: (event) => (pointerType = event.pointerType),
    onpointermove: (event) => map?.values.length && event.pointerType !== "touch" && onPoint(cellAt(event)),
    onclick: (event) => map?.values.length && (pointerType === "mouse" ? onZoom : onPoint)(cellAt(event)),
    onkeydown(event) {
      if (!map?.values.length) return;
      if (event.key === "Enter") onZoom(cursor);
      if (!MOVES[event.key]) return;
      event.preventDefault();
      const limits = [map.rows, map.columns];
      onPoint(cursor.map((at, n) => clamp(at + MOVES[event.key][n], 0, limits[n] - 1)));
    },
  });
  const marker = h(".marker", { hidden: true });
  const [rowTicks, columnTicks] = [h(".ticks.down"), h(".ticks.across")];
  const axes = h(".axes");
  const legend = h(".legend");

  return {
    element: h(
      "figure.heatmap",
      h("figcaption", h("strong", title)),
      h(".frame", rowTicks, h(".plot", canvas, marker), columnTicks, axes),
      legend,
    ),
    /** `labelOf(n)` is the text of the nth cell. `axisNumbers` are the tensor's axes along the rows and the columns. */
    show(newMap, scale, labelOf, [down, across]) {
      map = newMap;
      const looks = map.values.map(scale.look);
      const hasAxis = (axis) => axis !== undefined && looks.length > 0;
      fill(axes, hasAxis(down) && h("span", `↓ axis ${down}`), hasAxis(across) && h("span", `axis ${across} →`));
      fill(rowTicks, hasAxis(down) && ticks(map.rows, map.start[0], map.step[0], "top"));
      rowTicks.style.width = `${rowTicks.lastChild?.textContent.length ?? 0}ch`;
      fill(columnTicks, hasAxis(across) && ticks(map.columns, map.start[1], map.step[1], "left"));
      fill(legend, legendOf(scale, looks));
      paint(canvas, map, looks, labelOf);
    },
    clear() {
      map = null;
      marker.hidden = true;
      [axes, rowTicks, columnTicks, legend].forEach((part) => fill(part));
      canvas.getContext("2d").reset();
    },
    point([row, column]) {
      cursor = [row, column];
      marker.hidden = false;
      const height = 100 / map.rows;
      const width = 100 / map.columns;
      Object.assign(marker.style, {
        top: `${row * height}%`,
        left: `${column * width}%`,
        height: `${height}%`,
        width: `${width}%`,
      });
    },
  };
}

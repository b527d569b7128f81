// One plane of one tensor on a canvas.
import { fill, h } from "../dom.js";
import { number, share } from "../format.js";
import { clamp } from "../numbers.js";
import { css, errorScale, isLight } from "./colours.js";

const SIZE = 512;
// Cells show their values as text in planes up to this size.
const MOST_LABELLED_COLUMNS = 8;
const MOST_LABELLED_ROWS = 16;
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** `onPoint` and `onZoom` get a cell as [row, column]. */
export function heatmap(title, { onPoint, onZoom }) {
  let map, scale, cursor;
  const cellAt = (event) => {
    const box = canvas.getBoundingClientRect();
    const place = (offset, extent, cells) => clamp(Math.floor((offset / extent) * cells), 0, cells - 1);
    return [
      place(event.clientY - box.top, box.height, map.rows),
      place(event.clientX - box.left, box.width, map.columns),
    ];
  };
  const canvas = h("canvas", {
    width: SIZE,
    height: SIZE,
    tabindex: 0,
    role: "img",
    "aria-label": `${title} as a heat map. Arrow keys read values, Enter zooms in.`,
    onpointermove: (event) => map?.values.length && onPoint(cellAt(event)),
    onclick: (event) => map?.values.length && onZoom(cellAt(event)),
    onkeydown(event) {
      if (!map?.values.length) return;
      if (event.key === "Enter") onZoom(cursor ?? [0, 0]);
      if (!MOVES[event.key]) return;
      event.preventDefault();
      const limits = [map.rows, map.columns];
      onPoint(cursor?.map((at, n) => clamp(at + MOVES[event.key][n], 0, limits[n] - 1)) ?? [0, 0]);
    },
  });
  const marker = h(".marker", { hidden: true });
  const legend = h(".legend");
  const reading = h("output.reading");
  const text = (value, digits) => (scale === errorScale ? share(value) : number(value, digits));

  function paint() {
    const pen = canvas.getContext("2d");
    const edge = (cell, cells) => Math.round((cell * SIZE) / cells);
    pen.clearRect(0, 0, SIZE, SIZE);
    Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
    pen.font = `${Math.min(24, 120 / map.columns)}px system-ui, sans-serif`;
    map.values.forEach((value, n) => {
      const row = Math.floor(n / map.columns);
      const column = n % map.columns;
      const left = edge(column, map.columns);
      const top = edge(row, map.rows);
      const width = edge(column + 1, map.columns) - left;
      const height = edge(row + 1, map.rows) - top;
      const colour = scale.colour(Number(value));
      pen.fillStyle = css(colour);
      pen.fillRect(left, top, width, height);
      if (map.columns > MOST_LABELLED_COLUMNS || map.rows > MOST_LABELLED_ROWS) return;
      pen.fillStyle = isLight(colour) ? "#111" : "#fff";
      pen.fillText(text(value, 3), left + width / 2, top + height / 2, width - 6);
    });
  }

  return {
    element: h("figure.heatmap", h("figcaption", h("strong", title), reading), h(".plot", canvas, marker), legend),
    show(newMap, newScale) {
      map = newMap;
      scale = newScale;
      cursor = null;
      marker.hidden = true;
      const ramp = h("span.ramp");
      ramp.style.background = scale.gradient;
      fill(legend, h("span", number(scale.ends[0], 3)), ramp, h("span", number(scale.ends[1], 3)));
      fill(reading, map.values.length ? "" : "empty");
      paint();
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
      fill(reading, text(map.values[row * map.columns + column], 9));
    },
  };
}

// Heat maps of tensors of one shape, with one slice picker and one cursor for all of them.
import { get } from "../api.js";
import { fill, guarded, h, select } from "../dom.js";
import { current, remember } from "../router.js";
import { errorScale, valueScale } from "./colours.js";
import { heatmap } from "./heatmap.js";

const ZOOM_FACTOR = 8;
const FEWEST_CELLS = 8;
const MOST_CHANNELS_LAST = 4;

/** The axes shown as rows and as columns: the last two, or for channels-last data the two before the last. */
function defaultAxes(shape) {
  const rank = shape.length;
  if (rank < 2) return [];
  const isChannelsLast = rank > 3 && shape.at(-1) <= MOST_CHANNELS_LAST && shape.at(-3) > shape.at(-1);
  return isChannelsLast ? [rank - 3, rank - 2] : [rank - 2, rank - 1];
}

/** `tensors` maps the server's names to titles. With `key`, the slice is kept in the URL under that prefix. */
export function tensorViewer({ path, shape, tensors, start, key, signal }) {
  const rank = shape.length;
  const stored = (name) => (key ? current().query[`${key}_${name}`]?.split(",").map(Number) : undefined);
  const fits = (index) => index?.length === rank && index.every((at, axis) => at >= 0 && at < shape[axis]);
  const view = {
    axes: stored("axes") ?? defaultAxes(shape),
    index: [stored("index"), start].find(fits)?.slice() ?? shape.map(() => 0),
    // [top, left, height, width], or empty for the whole plane.
    window: stored("window") ?? [],
  };
  const extent = () => (rank > 1 ? view.axes.map((axis) => shape[axis]) : [1, shape[0] ?? 1]);
  const picker = h(".controls.picker");
  const place = h("span.place");
  const zoomOut = h("button.quiet", { onclick: () => change({ window: [] }) }, "Zoom out");
  const panels = Object.values(tensors).map((title) => heatmap(title, { onPoint: point, onZoom: zoom }));
  let maps, pending;

  const elementAt = (cell) => cell.map((at, n) => maps[0].start[n] + at * maps[0].step[n]);

  function point(cell) {
    const at = elementAt(cell);
    const index = [...view.index];
    if (rank > 1) view.axes.forEach((axis, n) => (index[axis] = at[n]));
    else if (rank) index[0] = at[1];
    const [down, across] = maps[0].step;
    fill(place, `[${index.join(", ")}]`, down * across > 1 && `, first of ${down} × ${across}; click to zoom`);
    panels.forEach((panel) => panel.point(cell));
  }

  function windowAround(centre, sizes) {
    const corner = extent().map((length, n) =>
      Math.max(Math.min(centre[n] - Math.floor(sizes[n] / 2), length - sizes[n]), 0),
    );
    return [...corner, ...sizes];
  }

  function zoom(cell) {
    const shown = view.window.length ? view.window.slice(2) : extent();
    const sizes = shown.map((length) => Math.min(length, Math.max(Math.ceil(length / ZOOM_FACTOR), FEWEST_CELLS)));
    if (sizes.some((size, n) => size < shown[n])) change({ window: windowAround(elementAt(cell), sizes) });
  }

  async function load() {
    pending?.abort();
    pending = new AbortController();
    const either = AbortSignal.any([signal, pending.signal]);
    const query = new URLSearchParams(
      Object.entries(view).flatMap(([name, values]) => values.map((value) => [name, value])),
    );
    const names = Object.keys(tensors);
    maps = await Promise.all(names.map((name) => get(`${path}/heatmaps/${name}?${query}`, either)));
    // The first tensor sets the scale for all, so that equal values have equal colours.
    const scale = valueScale(maps[0].values);
    panels.forEach((panel, n) => panel.show(maps[n], names[n].startsWith("error") ? errorScale : scale));
    zoomOut.hidden = !view.window.length;
    fill(place);
  }

  const change = guarded((changes) => {
    Object.assign(view, changes);
    if (key)
      remember(Object.fromEntries(Object.entries(view).map(([name, values]) => [`${key}_${name}`, values.join()])));
    return load();
  });

  function axisChooser(n, label) {
    const options = shape.map((length, axis) => [axis, `axis ${axis} (${length})`]);
    return h(
      "label",
      label,
      select(label, options, view.axes[n], (value) => {
        const axes = view.axes.includes(Number(value)) ? view.axes.toReversed() : view.axes.with(n, Number(value));
        change({ axes, window: [] });
        drawPicker();
        picker.querySelectorAll("select")[n].focus();
      }),
    );
  }

  function slider(axis) {
    const shown = h("output", String(view.index[axis]));
    const oninput = ({ target }) => {
      fill(shown, target.value);
      change({ index: view.index.with(axis, Number(target.value)) });
    };
    return h(
      "label",
      `axis ${axis}`,
      h("input", { type: "range", min: 0, max: shape[axis] - 1, value: view.index[axis], oninput }),
      shown,
    );
  }

  function drawPicker() {
    const others = shape
      .map((_, axis) => axis)
      .filter((axis) => rank > 2 && !view.axes.includes(axis) && shape[axis] > 1);
    fill(picker, rank > 2 && [axisChooser(0, "Rows"), axisChooser(1, "Columns")], others.map(slider), zoomOut, place);
  }

  zoomOut.hidden = true;
  drawPicker();
  guarded(load)();
  return {
    element: h(
      ".viewer",
      h(
        ".maps",
        panels.map((panel) => panel.element),
      ),
      picker,
    ),
    async reveal(index) {
      const centre = rank > 1 ? view.axes.map((axis) => index[axis]) : [0, index[0] ?? 0];
      const sizes = extent().map((length) => Math.min(length, FEWEST_CELLS));
      await change({ index: [...index], window: windowAround(centre, sizes) });
      drawPicker();
      point(centre.map((at, n) => at - view.window[n]));
    },
  };
}

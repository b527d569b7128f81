// Heat maps of tensors of one shape, with one slice picker and one cursor for all of them.
import { get } from "../api.js";
import { fill, guarded, h, select } from "../dom.js";
import { digitsApart, exact, number, share } from "../format.js";
import { clamp } from "../numbers.js";
import { current, remember } from "../router.js";
import { errorScale, valueScale } from "./colours.js";
import { heatmap } from "./heatmap.js";

const ZOOM_FACTOR = 8;
const FEWEST_CELLS = 8;
const MOST_CHANNELS_LAST = 4;
const LABEL_DIGITS = 3;

/** The axes shown as rows and as columns: the last two, or for channels-last data the two before the last. */
function defaultAxes(shape) {
  const rank = shape.length;
  if (rank < 2) return [];
  const isChannelsLast = rank > 3 && shape.at(-1) <= MOST_CHANNELS_LAST && shape.at(-3) > shape.at(-1);
  return isChannelsLast ? [rank - 3, rank - 2] : [rank - 2, rank - 1];
}

const isError = (name) => /^(error|disputed)/.test(name);

/** Draws each tensor's map in its panel. In a cell that is wrong, values that differ get the digits that show it. */
function draw(panels, names, maps, axes) {
  const [errors, values] = [true, false].map((wanted) =>
    maps.filter((_, n) => isError(names[n]) === wanted).map((map) => map.values),
  );
  const scale = valueScale(values);
  const digitsAt = (cell) =>
    errors.some((used) => Number(used[cell]) > 1) ? digitsApart(values.map((each) => each[cell])) : LABEL_DIGITS;
  maps.forEach((map, n) => {
    if (isError(names[n])) panels[n].show(map, errorScale, (cell) => share(map.values[cell]), axes);
    else panels[n].show(map, scale, (cell) => number(map.values[cell], digitsAt(cell)), axes);
  });
}

/** `tensors` maps the server's names to titles. With `key`, the slice is kept in the URL under that prefix. */
export function tensorViewer({ path, type: { dtype, shape }, tensors, start, key, signal }) {
  const names = Object.keys(tensors);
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
  const readout = h(".values", h("span.muted", "Loading…"));
  const zoomIn = h("button", { onclick: () => zoom(cursor), disabled: true }, "Zoom in");
  const zoomOut = h("button", { onclick: () => change({ window: [] }), disabled: true }, "Zoom out");
  const panels = Object.values(tensors).map((title) => heatmap(title, { onPoint: point, onZoom: zoom }));
  // What is on show. `view` runs ahead of it while a request is under way.
  let shown, cursor, pending;

  /** The row and the column of the element that all the maps show in a cell. */
  function elementAt([row, column]) {
    const [{ start, places, columns }] = shown.maps;
    return places?.[row * columns + column] ?? [start[0] + row, start[1] + column];
  }

  function indexAt(cell) {
    const at = elementAt(cell);
    if (rank < 2) return at.slice(2 - rank);
    return shown.index.with(shown.axes[0], at[0]).with(shown.axes[1], at[1]);
  }

  function point(cell) {
    cursor = cell;
    const [{ step, columns }] = shown.maps;
    const reading = (name, n) => {
      const value = shown.maps[n].values[cell[0] * columns + cell[1]];
      const text = isError(name) ? share(value) : exact(value, dtype);
      return h("span", h("span.muted", tensors[name]), " ", h("output.reading", text));
    };
    const which = names.some(isError) ? "the worst" : "one";
    fill(
      readout,
      h(
        "span",
        h("strong.place", `[${indexAt(cell).join(", ")}]`),
        step[0] * step[1] > 1 && h("span.muted", ` ${which} of ${step.join(" × ")} in this cell`),
      ),
      names.map(reading),
    );
    panels.forEach((panel) => panel.point(cell));
  }

  /** The cell that holds the view's index, or the nearest. */
  function cellOfIndex() {
    const [{ start, step, rows, columns }] = shown.maps;
    return inPlane(shown.index).map((at, n) => clamp(Math.floor((at - start[n]) / step[n]), 0, [rows, columns][n] - 1));
  }

  const inPlane = (index) => (rank > 1 ? view.axes.map((axis) => index[axis]) : [0, index[0] ?? 0]);
  const windowSizes = () => (view.window.length ? view.window.slice(2) : extent());
  const canZoom = () => windowSizes().some((length) => length > FEWEST_CELLS);

  function windowAround(centre, sizes) {
    const corner = extent().map((length, n) =>
      Math.max(Math.min(centre[n] - Math.floor(sizes[n] / 2), length - sizes[n]), 0),
    );
    return [...corner, ...sizes];
  }

  function zoom(cell) {
    if (!canZoom() || pending) return;
    const sizes = windowSizes().map((length) => clamp(Math.ceil(length / ZOOM_FACTOR), FEWEST_CELLS, length));
    change({ index: indexAt(cell), window: windowAround(elementAt(cell), sizes) });
  }

  function showProblem(problem) {
    panels.forEach((panel) => panel.clear());
    zoomIn.disabled = true;
    const retry = h("button.quiet", { onclick: load }, "Try again");
    fill(readout, h("span", { role: "alert" }, `This slice could not be loaded: ${problem.message}`), retry);
  }

  async function load() {
    pending?.abort();
    pending = new AbortController();
    const either = AbortSignal.any([signal, pending.signal]);
    const query = new URLSearchParams(
      Object.entries(view).flatMap(([name, values]) => values.map((value) => [name, value])),
    );
    element.ariaBusy = "true";
    const fetching = Promise.all(names.map((name) => get(`${path}/heatmaps/${name}?${query}`, either)));
    const maps = await fetching.catch((problem) => problem);
    if (either.aborted) return;
    pending = element.ariaBusy = null;
    zoomOut.disabled = !view.window.length;
    if (maps instanceof Error) return showProblem(maps);
    shown = { ...view, maps };
    draw(panels, names, maps, rank > 1 ? view.axes : [undefined, rank ? 0 : undefined]);
    const isEmpty = !maps[0].values.length;
    zoomIn.disabled = isEmpty || !canZoom();
    if (isEmpty) fill(readout, h("span.muted", "There are no elements."));
    else point(cellOfIndex());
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
    const position = h("output", String(view.index[axis]));
    const oninput = ({ target }) => {
      fill(position, target.value);
      change({ index: view.index.with(axis, Number(target.value)) });
    };
    return h(
      "label",
      `axis ${axis}`,
      h("input", { type: "range", min: 0, max: shape[axis] - 1, value: view.index[axis], oninput }),
      position,
    );
  }

  function drawPicker() {
    const others = shape
      .map((_, axis) => axis)
      .filter((axis) => rank > 2 && !view.axes.includes(axis) && shape[axis] > 1);
    const isZoomable = view.window.length > 0 || extent().some((length) => length > FEWEST_CELLS);
    fill(
      picker,
      rank > 2 && [axisChooser(0, "Rows"), axisChooser(1, "Columns")],
      others.map(slider),
      isZoomable && h(".controls.zoom", zoomIn, zoomOut),
    );
  }

  const element = h(
    ".viewer",
    picker,
    readout,
    h(
      ".maps",
      panels.map((panel) => panel.element),
    ),
  );
  drawPicker();
  guarded(load)();
  return {
    element,
    async reveal(index) {
      const isSmall = extent().every((length) => length <= FEWEST_CELLS);
      const sizes = extent().map((length) => Math.min(length, FEWEST_CELLS));
      await change({ index: [...index], window: isSmall ? [] : windowAround(inPlane(index), sizes) });
      drawPicker();
      element.scrollIntoView({ block: "nearest" });
    },
  };
}

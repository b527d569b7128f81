// Colour scales for heat maps. A scale's `look(value)` is a colour, and for a value off its ramp also a mark.
import { digitsApart, number } from "../format.js";
import { clamp, distance } from "../numbers.js";

// Five stops of matplotlib's viridis (CC0), which stays ordered for colour-blind readers and in grey.
const VALUES = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
const ALLOWED = [
  [30, 41, 59],
  [96, 135, 185],
];
const WRONG = { colour: [255, 120, 100], sign: "✕", meaning: "wrong" };
const ABOVE = { colour: [255, 140, 0], sign: "▲", meaning: "above" };
const BELOW = { colour: [130, 200, 255], sign: "▼", meaning: "below" };
const NOT_FINITE = {
  NaN: { colour: [225, 225, 225], sign: "?", meaning: "NaN" },
  Infinity: { colour: [215, 25, 60], sign: "+", meaning: "+∞" },
  "-Infinity": { colour: [255, 130, 225], sign: "−", meaning: "−∞" },
};
// A value that passes an end of the ramp by less than this share of it has only been rounded.
const MARGIN = 0.01;

function blend(stops, share) {
  const place = clamp(share, 0, 1) * (stops.length - 1);
  const index = Math.min(Math.floor(place), stops.length - 2);
  return stops[index].map((channel, n) => Math.round(channel + (stops[index + 1][n] - channel) * (place - index)));
}

export const css = (colour) => `rgb(${colour})`;
export const inkOn = ([red, green, blue]) => (0.3 * red + 0.6 * green + 0.1 * blue > 140 ? "#111" : "#fff");
const gradient = (stops) => `linear-gradient(to right, ${stops.map(css)})`;

/** The lowest and the highest finite value, or nothing. */
function range(values) {
  const finite = values.filter((value) => !(value in NOT_FINITE));
  if (!finite.length) return [];
  const farthest = (sign) => finite.reduce((best, value) => (sign * distance(best, value) > 0 ? value : best));
  return [farthest(-1), farthest(1)];
}

/** One scale for several lists, so that equal values have equal colours. The first sets it, unless it is constant. */
export function valueScale(lists) {
  let [low, high] = range(lists[0]);
  if (low === high) [low, high] = range(lists.flat());
  const width = low === high ? 0 : distance(low, high);
  const digits = digitsApart([low, high]);
  return {
    look(value) {
      if (value in NOT_FINITE) return NOT_FINITE[value];
      const share = width ? distance(low, value) / width : 0.5;
      if (share > 1 + MARGIN) return ABOVE;
      return share < -MARGIN ? BELOW : { colour: blend(VALUES, share) };
    },
    gradient: width ? gradient(VALUES) : css(blend(VALUES, 0.5)),
    ends: low === undefined ? [] : [number(low, digits), number(high, digits)],
  };
}

export const errorScale = {
  look: (used) => (Number(used) <= 1 ? { colour: blend(ALLOWED, used) } : WRONG),
  gradient: gradient(ALLOWED),
  ends: ["0%", "100% of the allowed error"],
};

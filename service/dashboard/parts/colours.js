// Colour scales for heat maps.
import { clamp } from "../numbers.js";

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
const WRONG = [255, 120, 100];
const NOT_FINITE = [240, 240, 240];

function blend(stops, share) {
  const place = clamp(share, 0, 1) * (stops.length - 1);
  const index = Math.min(Math.floor(place), stops.length - 2);
  return stops[index].map((channel, n) => Math.round(channel + (stops[index + 1][n] - channel) * (place - index)));
}

export const css = (colour) => `rgb(${colour})`;
export const isLight = ([red, green, blue]) => 0.3 * red + 0.6 * green + 0.1 * blue > 140;
const gradient = (stops) => `linear-gradient(to right, ${stops.map(css)})`;

export function valueScale(values) {
  let low = Infinity;
  let high = -Infinity;
  for (const value of values.map(Number).filter(Number.isFinite)) {
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  const shareOf = (value) => (high > low ? (value - low) / (high - low) : 0.5);
  const colour = (value) => (Number.isFinite(value) ? blend(VALUES, shareOf(value)) : NOT_FINITE);
  return { colour, gradient: gradient(VALUES), ends: low <= high ? [low, high] : ["", ""] };
}

export const errorScale = {
  colour: (used) => (used > 1 ? WRONG : blend(ALLOWED, used)),
  gradient: `linear-gradient(to right, ${css(ALLOWED[0])}, ${css(ALLOWED[1])} 80%, ${css(WRONG)} 80%)`,
  ends: ["exact", "wrong"],
};

// Numbers, times and tensors as text.

const FLOAT32_DIGITS = 9;
const FLOAT64_DIGITS = 17;

/** Rounded to `digits`. Whole numbers stay whole, and what is no number, such as "NaN", stays as it is. */
export function number(value, digits = 7) {
  if (typeof value !== "number") return String(value);
  if (Number.isSafeInteger(value)) return Object.is(value, -0) ? "-0" : String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(value) < 1e-3 || Math.abs(value) >= 1e7 ? rounded.toExponential() : String(rounded);
}

/** An element of a tensor, with the fewest digits that no other float32, or float64, shares. */
export function exact(value, dtype) {
  if (typeof value !== "number" || dtype === "float64" || Math.fround(value) !== value) {
    return number(value, FLOAT64_DIGITS);
  }
  let digits = 1;
  while (digits < FLOAT32_DIGITS && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return number(value, digits);
}

/** The fewest digits, from `least` on, with which those of `values` that differ also look different. */
export function digitsApart(values, least = 3) {
  const looks = (digits) => new Set(values.map((value) => number(value, digits))).size;
  let digits = least;
  while (looks(digits) < looks(FLOAT64_DIGITS)) digits++;
  return digits;
}

export const count = (value) => value.toLocaleString("en");
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const tensorType = ({ dtype, shape }) => `${dtype}[${shape.join(", ")}]`;

/** For a menu. The domain goes last, so that a narrow menu shows the name, and typing the name finds it. */
export function operatorOptions(ops) {
  const options = ops.map((op) => [op, op.replace(/^(.*)\.([^.]*)$/, "$2 ($1)")]);
  return options.sort(([, a], [, b]) => a.localeCompare(b, "en"));
}

/** A share of the allowed error. Only the limit itself is "100%", and only no error at all is "0%". */
export function share(value) {
  const used = Number(value);
  if (used === Infinity) return "∞";
  if (used >= 1e6) return `${used.toExponential(1)}×`;
  if (used >= 1e3) return `${count(Number(used.toPrecision(2)))}×`;
  if (used > 10) return `${number(used, digitsApart([used, 10], 2))}×`;
  if (used > 0 && used < 0.01) return "<1%";
  const rounded = Math.round(100 * used);
  return `${rounded === 100 ? number(100 * used, digitsApart([100 * used, 100])) : rounded}%`;
}

/** A relative error. */
export function percent(value) {
  const error = Number(value);
  if (!Number.isFinite(error)) return "infinitely far";
  return `${error >= 0.1 && error < 1e4 ? count(Math.round(100 * error)) : number(100 * error, 2)}%`;
}

export function ulps(value) {
  const isLarge = typeof value === "number" && value >= 1e4;
  return `${isLarge ? value.toExponential(1) : number(value, 3)} ulp`;
}

export function duration(microseconds) {
  return microseconds < 1000 ? `${number(microseconds, 3)} µs` : `${number(microseconds / 1000, 3)} ms`;
}

export const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

// Numbers, times and tensors as text.

export function number(value, digits = 7) {
  if (typeof value !== "number") return String(value);
  if (Number.isInteger(value) && Math.abs(value) < 1e15) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(value) < 1e-3 || Math.abs(value) >= 1e7 ? rounded.toExponential() : String(rounded);
}

export const count = (value) => value.toLocaleString("en");
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const tensorType = ({ dtype, shape }) => `${dtype}[${shape.join(", ")}]`;

/** A share of the allowed error. */
export function share(value) {
  const used = Number(value);
  if (used === Infinity) return "∞";
  if (used > 10) return `${number(used, 2)}×`;
  const percent = Math.round(100 * used);
  return used > 0 && percent === 0 ? "<1%" : `${percent}%`;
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

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const isWhole = (value) => /^-?\d+$/.test(value);

/** `to` minus `from`. Integers beyond 2^53 come as strings, and neighbours among them still differ. */
export function distance(from, to) {
  const areLong = (typeof from === "string" || typeof to === "string") && isWhole(from) && isWhole(to);
  if (areLong) return Number(BigInt(to) - BigInt(from));
  return clamp(Number(to) - Number(from), -Number.MAX_VALUE, Number.MAX_VALUE);
}

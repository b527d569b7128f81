// The sum of two float64, rounded to nearest even. Needs int64.wgsl and float64.wgsl.
fn add_doubles(first: vec2<u32>, second: vec2<u32>) -> vec2<u32> {
  const SIZE = vec2(0xffffffffu, 0x7fffffffu);  // Every bit but the sign.
  // Let a be the larger in magnitude.
  let swaps = less_unsigned64(first & SIZE, second & SIZE);
  let a = select(first, second, swaps);
  let b = select(second, first, swaps);
  let subtracts = is_negative64(a ^ b);
  if double_exponent(a) == 0x7ffu {
    // Infinity minus infinity is NaN.
    return a | vec2(0u, select(0u, 0x80000u, subtracts && double_exponent(b) == 0x7ffu));
  }
  let exponent = max(double_exponent(a), 1u);
  let gap = min(exponent - max(double_exponent(b), 1u), 63u);
  var small = shift_right64(guarded_digits(b), gap);
  // The lowest bit says whether any set bit was shifted out, which decides a tie.
  small.x |= u32(any(shift_left64(small, gap) != guarded_digits(b)));
  let sum = add64(guarded_digits(a), select(small, negate64(small), subtracts));
  // A zero is negative only if both terms are.
  if is_zero64(sum) { return a & b & ~SIZE; }
  let shift = min(leading_zeros64(sum), exponent + 1u);
  let size = add64(vec2(0u, (exponent + 1u - shift) << 20u), rounded_shift(shift_left64(sum, shift), 11u));
  return select(size, vec2(0u, 0x7ff00000u), size.y >= 0x7ff00000u) | (a & ~SIZE);
}

// The digits with nine spare bits below them, which puts the leading digit of a normal number in bit 61.
fn guarded_digits(x: vec2<u32>) -> vec2<u32> {
  return shift_left64(double_digits(x) ^ vec2(0u, select(0u, 0x100000u, double_exponent(x) == 0u)), 9u);
}


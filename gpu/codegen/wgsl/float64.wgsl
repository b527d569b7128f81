// Conversions to and from float64, held as vec2(low word, high word). Needs int64.wgsl.
// A float64 has an exponent bias of 1023 and 52 fraction bits, 20 of them in the high word. An f32 has 127 and 23.

// With its bias.
fn double_exponent(x: vec2<u32>) -> u32 { return (x.y >> 20u) & 0x7ffu; }
// The fraction, with the leading 1 that a normal number implies.
fn double_digits(x: vec2<u32>) -> vec2<u32> { return vec2(x.x, (x.y & 0xfffffu) | 0x100000u); }
fn double_is_nan(x: vec2<u32>) -> bool { return less_unsigned64(vec2(0u, 0x7ff00000u), vec2(x.x, x.y & 0x7fffffffu)); }

// x / 2**n to nearest even, for n from 1 to 63.
fn rounded_shift(x: vec2<u32>, n: u32) -> vec2<u32> {
  let kept = shift_right64(x, n);
  let dropped = shift_left64(x, 64u - n) | vec2(kept.x & 1u, 0u);
  return add64(kept, vec2(u32(less_unsigned64(vec2(0u, 0x80000000u), dropped)), 0u));
}

fn integer_to_double(magnitude: vec2<u32>, negative: bool) -> vec2<u32> {
  let sign = vec2(0u, u32(negative) << 31u);
  if is_zero64(magnitude) { return sign; }
  let zeros = leading_zeros64(magnitude);
  // The exponent of bit 63 is 1023 + 63. The leading digit adds the last 1 to it.
  let exponent = 1085u - zeros;
  return add64(vec2(0u, exponent << 20u), rounded_shift(shift_left64(magnitude, zeros), 11u)) | sign;
}

fn float_to_double(x: f32) -> vec2<u32> {
  let bits = bitcast<u32>(x);
  let size = bits & 0x7fffffffu;
  if size < 0x00800000u {
    // A subnormal is its bits, as an integer, over 2^149.
    return integer_to_double(vec2(size, 0u), bits != size) - vec2(0u, select(149u << 20u, 0u, size == 0u));
  }
  const REBIAS = 896u;  // 1023 - 127
  const REBIAS_NON_FINITE = 1792u;  // 0x7ff - 0xff
  let bias = select(REBIAS, REBIAS_NON_FINITE, size >= 0x7f800000u) << 20u;
  return vec2(bits << 29u, ((size >> 3u) + bias) | (bits & 0x80000000u));
}

fn double_to_float(x: vec2<u32>) -> f32 {
  let exponent = double_exponent(x);
  const LOWEST_NORMAL = 897u;  // 1023 - 126
  const HIGHEST_FINITE = 1150u;  // 1023 + 127
  const EXTRA_DIGITS = 29u;  // 52 - 23
  let normal = max(exponent, LOWEST_NORMAL);
  // A result that is subnormal loses more digits.
  let digits = rounded_shift(double_digits(x), min(EXTRA_DIGITS + normal - exponent, 63u)).x;
  let finite = ((normal - LOWEST_NORMAL) << 23u) + digits;
  let non_finite = select(0x7f800000u, 0x7fc00000u, double_is_nan(x));
  let size = select(finite, non_finite, exponent > HIGHEST_FINITE);
  return bitcast<f32>(size | (x.y & 0x80000000u));
}

// Truncates, and saturates to `digits` bits besides any sign. NaN gives 0.
fn double_to_integer(x: vec2<u32>, digits: u32, has_negatives: bool) -> vec2<u32> {
  let exponent = double_exponent(x);
  let negative = is_negative64(x);
  if exponent < 1023u || double_is_nan(x) || (negative && !has_negatives) { return vec2(0u); }
  if exponent >= 1023u + digits {
    let highest = shift_right64(vec2(0xffffffffu), 64u - digits);
    return select(highest, ~highest, negative);
  }
  // With the leading digit in bit 63, the digits are the number itself at an exponent of 1023 + 63.
  let whole = shift_right64(shift_left64(double_digits(x), 11u), 1086u - exponent);
  return select(whole, negate64(whole), negative);
}

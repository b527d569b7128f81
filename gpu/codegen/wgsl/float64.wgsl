// Conversions to and from float64, held as vec2(low word, high word). Needs int64.wgsl.
fn double_exponent(x: vec2<u32>) -> u32 { return (x.y >> 20u) & 0x7ffu; }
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
  return add64(vec2(0u, (1085u - zeros) << 20u), rounded_shift(shift_left64(magnitude, zeros), 11u)) | sign;
}

fn float_to_double(x: f32) -> vec2<u32> {
  let bits = bitcast<u32>(x);
  let size = bits & 0x7fffffffu;
  if size < 0x00800000u {
    return integer_to_double(vec2(size, 0u), bits != size) - vec2(0u, select(149u << 20u, 0u, size == 0u));
  }
  let bias = select(896u, 1792u, size >= 0x7f800000u) << 20u;
  return vec2(bits << 29u, ((size >> 3u) + bias) | (bits & 0x80000000u));
}

fn double_to_float(x: vec2<u32>) -> f32 {
  let exponent = double_exponent(x);
  let normal = max(exponent, 897u);
  let finite = ((normal - 897u) << 23u) + rounded_shift(double_digits(x), min(29u + normal - exponent, 63u)).x;
  let size = select(finite, select(0x7f800000u, 0x7fc00000u, double_is_nan(x)), exponent > 1150u);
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
  let whole = shift_right64(shift_left64(double_digits(x), 11u), 1086u - exponent);
  return select(whole, negate64(whole), negative);
}

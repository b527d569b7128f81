// Drivers may assume that floats are finite and flush subnormals, so these look at the bits.
const SMALLEST_NORMAL_BITS = 0x00800000u;
const ONE_BITS = 0x3f800000u;
const INFINITY_BITS = 0x7f800000u;
const NAN_BITS = 0x7fc00000u;

fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn has_sign(x: f32) -> bool { return bitcast<u32>(x) >= 0x80000000u; }
fn float_is_nan(x: f32) -> bool { return magnitude_bits(x) > INFINITY_BITS; }
fn float_is_finite(x: f32) -> bool { return magnitude_bits(x) < INFINITY_BITS; }
// As a call, this is no constant expression, in which Tint would reject an infinity or a NaN.
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn infinity() -> f32 { return from_bits(INFINITY_BITS); }
fn nan() -> f32 { return from_bits(NAN_BITS); }
fn with_sign(x: f32, negative: bool) -> f32 { return from_bits(magnitude_bits(x) | (u32(negative) << 31u)); }
// x if that is NaN, and otherwise y.
fn keep_nan(x: f32, y: f32) -> f32 { return select(y, x, float_is_nan(x)); }
// An integer that orders like x, with both zeros equal.
fn float_key(x: f32) -> i32 { return select(i32(magnitude_bits(x)), -i32(magnitude_bits(x)), has_sign(x)); }

// WGSL's division is only accurate while the divisor and its reciprocal are normal numbers, so this scales both sides.
fn quotient(x: f32, y: f32) -> f32 {
  const HUGE_BITS = 0x7e000000u;  // 2^125
  let size = magnitude_bits(y);
  let scale = select(select(1.0, 0.25, size > HUGE_BITS), 0x1p24f, size < SMALLEST_NORMAL_BITS);
  return (x * scale) / (y * scale);
}

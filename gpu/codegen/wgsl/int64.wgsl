// 64-bit integers as vec2(low word, high word). Sums, differences and products wrap, and serve both
// signed and unsigned numbers. A kernel includes this file once.
fn widen_signed64(a: i32) -> vec2<u32> { return vec2(bitcast<u32>(a), bitcast<u32>(a >> 31u)); }
fn is_zero64(a: vec2<u32>) -> bool { return (a.x | a.y) == 0u; }
fn is_negative64(a: vec2<u32>) -> bool { return a.y >= 0x80000000u; }
fn less_unsigned64(a: vec2<u32>, b: vec2<u32>) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }
fn less_signed64(a: vec2<u32>, b: vec2<u32>) -> bool {
  return less_unsigned64(a ^ vec2(0u, 0x80000000u), b ^ vec2(0u, 0x80000000u));
}

fn add64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let low = a.x + b.x;
  return vec2(low, a.y + b.y + u32(low < a.x));
}
fn subtract64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }
fn negate64(a: vec2<u32>) -> vec2<u32> { return subtract64(vec2(0u), a); }
fn abs64(a: vec2<u32>) -> vec2<u32> { return select(a, negate64(a), is_negative64(a)); }

// The whole product of two words.
fn multiply_wide(a: u32, b: u32) -> vec2<u32> {
  let lower = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let upper = (a & 0xffffu) * (b >> 16u) + (lower & 0xffffu);
  return vec2(a * b, (a >> 16u) * (b >> 16u) + (lower >> 16u) + (upper >> 16u));
}
fn multiply64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return multiply_wide(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x);
}

// For n below 64. WGSL shifts by n modulo 32, so the bits that cross over take two steps.
fn shift_left64(a: vec2<u32>, n: u32) -> vec2<u32> {
  let moved = a << vec2(n & 31u);
  return select(vec2(moved.x, moved.y | ((a.x >> 1u) >> (~n & 31u))), vec2(0u, moved.x), n >= 32u);
}
fn shift_right64(a: vec2<u32>, n: u32) -> vec2<u32> {
  let moved = a >> vec2(n & 31u);
  return select(vec2(moved.x | ((a.y << 1u) << (~n & 31u)), moved.y), vec2(moved.y, 0u), n >= 32u);
}
fn leading_zeros64(a: vec2<u32>) -> u32 {
  return select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u);
}

// The quotient in .xy and the remainder in .zw; both are 0 if b is. Takes up to 64 turns of a loop.
fn divide_unsigned64(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
  if is_zero64(b) { return vec4(0u); }
  if (a.y | b.y) == 0u { return vec4(a.x / b.x, 0u, a.x % b.x, 0u); }
  var quotient = vec2(0u);
  var rest = a;
  for (var n = i32(leading_zeros64(b)) - i32(leading_zeros64(a)); n >= 0; n--) {
    let part = shift_left64(b, u32(n));
    quotient = add64(quotient, quotient);
    if !less_unsigned64(rest, part) {
      rest = subtract64(rest, part);
      quotient.x |= 1u;
    }
  }
  return vec4(quotient, rest);
}
// Truncates toward zero, so the remainder has the sign of a.
fn divide_signed64(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
  let both = divide_unsigned64(abs64(a), abs64(b));
  return vec4(
    select(both.xy, negate64(both.xy), is_negative64(a ^ b)),
    select(both.zw, negate64(both.zw), is_negative64(a)),
  );
}

// The nearest float, ties to even. WGSL's own conversion may round either way.
fn unsigned64_to_float(a: vec2<u32>) -> f32 {
  if is_zero64(a) { return 0.0; }
  let zeros = leading_zeros64(a);
  let top = shift_left64(a, zeros);
  let kept = top.y >> 8u;  // 24 digits
  let dropped = (top.y & 0xffu) | u32(top.x != 0u);
  // The exponent of bit 63 is 127 + 63. The leading digit of `kept` adds the last 1 to it.
  let exponent = 189u - zeros;
  let rounds_up = dropped + (kept & 1u) > 0x80u;
  return bitcast<f32>((exponent << 23u) + kept + u32(rounds_up));
}
fn signed64_to_float(a: vec2<u32>) -> f32 {
  return bitcast<f32>(bitcast<u32>(unsigned64_to_float(abs64(a))) | (a.y & 0x80000000u));
}

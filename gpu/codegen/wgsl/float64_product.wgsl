// The product of two float64, rounded to nearest even. Needs int64.wgsl and float64.wgsl.
struct Normalised { digits: vec2<u32>, exponent: i32 }

// Moves the highest digit to bit 63, also for a subnormal number.
fn normalised(x: vec2<u32>) -> Normalised {
  let exponent = double_exponent(x);
  let digits = double_digits(x) - vec2(0u, select(0u, 0x100000u, exponent == 0u));
  let zeros = leading_zeros64(digits);
  return Normalised(shift_left64(digits, zeros), i32(max(exponent, 1u)) + 11 - i32(zeros));
}

fn multiply_doubles(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let sign = vec2(0u, (a.y ^ b.y) & 0x80000000u);
  let infinity = vec2(0u, 0x7ff00000u) | sign;
  let nan = vec2(0u, 0x7ff80000u);
  let has_zero = (a.x | (a.y << 1u)) == 0u || (b.x | (b.y << 1u)) == 0u;
  if max(double_exponent(a), double_exponent(b)) == 0x7ffu {
    return select(infinity, nan, has_zero || double_is_nan(a) || double_is_nan(b));
  }
  if has_zero { return sign; }
  let left = normalised(a);
  let right = normalised(b);
  // Two bits of room keep the sum of the middle products from overflowing.
  let u = shift_right64(left.digits, 1u);
  let v = shift_right64(right.digits, 1u);
  let low = multiply_wide(u.x, v.x);
  let middle = add64(add64(multiply_wide(u.x, v.y), multiply_wide(u.y, v.x)), vec2(low.y, 0u));
  let high = add64(multiply_wide(u.y, v.y), vec2(middle.y, 0u));
  // The product of two significands is below 4. `carried` is 1 if it has reached 2.
  let carried = high.y >> 29u;
  // The lowest bit says whether any of the product's lower half is set, which decides a tie.
  let digits = shift_left64(high, 1u - carried) | vec2(u32((low.x | middle.x) != 0u), 0u);
  let exponent = left.exponent + right.exponent - 1023 + i32(carried);
  if exponent >= 0x7ff { return infinity; }
  let normal = max(exponent, 1);
  // There are nine spare digits, and a subnormal result drops more. The leading digit adds 1 to the exponent.
  let rounded = rounded_shift(digits, u32(min(9 + normal - exponent, 63)));
  return add64(vec2(0u, u32(normal - 1) << 20u), rounded) | sign;
}

{# A library for map.wgsl whose output is a float of a byte or less; see narrowing.py. Needs floats.wgsl. #}
{% if y.dtype == "float8_e8m0fnu" %}
fn power_of_two(x: f32, carry: u32, saturates: bool) -> f32 {
  const LEAST_BITS = 0x00400000u;  // 2^-127, which is subnormal
  const GREATEST_BITS = 0x7f000000u;  // 2^127
  let inside = clamp(magnitude_bits(x), LEAST_BITS, GREATEST_BITS);
  // A subnormal has one digit less. Doubled, its leading 1 lies where the exponent begins.
  let exponent = select((inside + carry) >> 23u, ((2u * inside + carry) >> 23u) - 1u, inside < SMALLEST_NORMAL_BITS);
  let is_number = select(inside == magnitude_bits(x), !float_is_nan(x), saturates);
  return from_bits(select(NAN_BITS, exponent << 23u, is_number));
}
{% else %}
fn saturated(x: f32, infinity_is_nan: bool) -> f32 {
  let inside = with_sign(from_bits(min(magnitude_bits(x), bitcast<u32>({{ y.small_float.largest }}f))), has_sign(x));
  return select(inside, nan(), float_is_nan(x) | (infinity_is_nan & !float_is_finite(x)));
}
{% endif %}

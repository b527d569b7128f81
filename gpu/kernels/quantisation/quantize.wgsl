{% if y.number == "f32" %}
// The difference of two int32 may not fit one, but its magnitude fits a u32.
fn dequantize(x: {{ a.number }}, scale: f32, zero: {{ a.number }}) -> f32 {
  return with_sign(f32(bitcast<u32>(max(x, zero) - min(x, zero))), x < zero) * scale;
}
{% else %}
{% set digits = 8 * y.itemsize - (y.number == "i32") %}
fn quantize(x: f32, scale: f32, zero: {{ y.number }}) -> {{ y.number }} {
  let steps = quotient(x, scale);
  let level = clamp(round(clamp(steps, -1e6, 1e6)) + f32(zero), {{ -(2 ** digits) if y.number == "i32" else 0 }}.0, {{ 2 ** digits - 1 }}.0);
  return select({{ y.number }}(level), 0, float_is_nan(steps));
}
{% endif %}

{# A library for map.wgsl: `dequantize` if the output is a float, and otherwise `quantize`. #}
{% if y.number == "f32" %}
// The difference of two int32 may not fit one, but its magnitude fits a u32.
fn dequantize(x: {{ a.number }}, scale: f32, zero: {{ a.number }}) -> f32 {
  return with_sign(f32(bitcast<u32>(max(x, zero) - min(x, zero))), x < zero) * scale;
}
{% else %}
{% set is_signed = y.number == "i32" %}
{% set value_bits = y.width - 1 if is_signed else y.width %}
{% set lowest = -(2 ** value_bits) if is_signed else 0 %}
{% set highest = 2 ** value_bits - 1 %}
fn quantize(x: f32, scale: f32, zero: {{ y.number }}) -> {{ y.number }} {
  let steps = quotient(x, scale);
  // The first clamp makes an infinity a finite number that still saturates.
  let rounded = round(clamp(steps, -1e6, 1e6));
  let level = clamp(rounded + f32(zero), {{ lowest }}.0, {{ highest }}.0);
  return select({{ y.number }}(level), 0, float_is_nan(steps));
}
{% endif %}

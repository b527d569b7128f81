{# A library for map.wgsl: `raise`, which is Pow for any pair of dtypes. Needs numbers.wgsl and functions.wgsl. #}
{% from "conversion.wgsl" import conversion %}
{% set float = {"dtype": "float32", "number": "f32", "width": 32} %}
{% if 8 in [a.itemsize, b.itemsize] %}
{% include "float64.wgsl" +%}
{% endif %}
{{ conversion("exponent_as_float", b, float) }}
{% if a.number != "f32" %}
{{ conversion("base_as_float", a, float) }}
{{ conversion("truncated", float, a) }}
{% endif %}
fn raise(base: Number, given: {{ b.number }}) -> Number {
  let exponent = exponent_as_float(given);
{% if b.number == "f32" %}
  let is_odd = abs(exponent) < 0x1p24f && fract(abs(exponent) * 0.5) == 0.5;
{% else %}
  let is_odd = (given{% if b.itemsize == 8 %}.x{% endif %} & 1) == 1;
{% endif %}
{% if a.number == "f32" %}
  return power(base, exponent, is_odd);
{% else %}
  let estimate = power(base_as_float(base), exponent, is_odd);
  if float_is_nan(exponent) || exponent < 0.0 || exponent >= 64.0 || exponent != trunc(exponent) {
    return truncated(estimate);
  }
  // A small whole exponent gives an exact integer, by squaring and multiplying.
  var product = ONE;
  var square = base;
  for (var n = u32(exponent); n > 0u; n >>= 1u) {
    product = select(product, multiply(product, square), (n & 1u) == 1u);
    square = multiply(square, square);
  }
  // A product that has wrapped is far from the estimate.
  let has_wrapped = !float_is_finite(estimate) || abs(base_as_float(product) - estimate) > 0x1p{{ 8 * a.itemsize - 2 }}f;
  return select(product, truncated(estimate), has_wrapped);
{% endif %}
}

{# A library for map.wgsl: `convert` or `low_bits`, from operand a's dtype to the output's. #}
{% from "conversion.wgsl" import conversion %}
{% if 64 in [a.width, y.width] %}
{% include "float64.wgsl" +%}
{% endif %}
{% if a.number == "f32" and y.number != "f32" and y.width < 8 %}
// Of the nearest integer. Beyond 2^30 they are all 0, and so they are taken to be for NaN.
fn low_bits(x: f32) -> {{ y.number }} {
  return bitcast<{{ y.number }}>(i32(round(select(0.0, x, magnitude_bits(x) < 0x4e800000u))));
}
{% else %}
{{ conversion("convert", a, y) }}
{% endif %}

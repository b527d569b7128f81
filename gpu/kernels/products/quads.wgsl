{# `quad_v(i)` or `set_quad_v(i, numbers)`: the i-th four floats of a view with four lanes. #}
{% from "lanes.wgsl" import halves, unit %}
{% for v in views if v.lanes == 4 and "float" in v.dtype %}
{% set n = v.name %}
{% if v.writes %}
fn set_quad_{{ n }}(i: u32, numbers: vec4<f32>) {
  store_{{ n }}(i, {{ halves(v, "numbers[%d]") if v.dtype == "float16" else unit(v, "encode_" ~ n ~ "(numbers[%d])") }});
}
{% else %}
fn quad_{{ n }}(i: u32) -> vec4<f32> {
  let unit = load_{{ n }}(i);
  return vec4({% for k in range(4) %}{{ ", " if k }}decode_{{ n }}(lane_{{ n }}(unit, {{ k }}u)){% endfor %});
}
{% endif %}
{% endfor %}

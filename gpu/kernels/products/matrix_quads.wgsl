{# Part of matrix.wgsl. For each view with four lanes, `quad_NAME(i)` reads the i-th four floats, or
   `set_quad_NAME(i, numbers)` writes them. #}
{% from "lanes.wgsl" import packed_halves, packed_unit %}
{% for view in views if view.lanes == 4 and "float" in view.dtype %}
{% set name = view.name %}
{% if view.writes %}
fn set_quad_{{ name }}(i: u32, numbers: vec4<f32>) {
{% if view.dtype == "float16" %}
  store_{{ name }}(i, {{ packed_halves(view, "numbers[%d]") }});
{% else %}
{% for k in range(4) %}
  let bits{{ k }} = encode_{{ name }}(numbers[{{ k }}]);
{% endfor %}
  store_{{ name }}(i, {{ packed_unit(view, "bits%d") }});
{% endif %}
}
{% else %}
fn quad_{{ name }}(i: u32) -> vec4<f32> {
  let unit = load_{{ name }}(i);
  return vec4(
{% for k in range(4) %}
    decode_{{ name }}(lane_{{ name }}(unit, {{ k }}u)),
{% endfor %}
  );
}
{% endif %}
{% endfor %}

{# Part of matrix_results.wgsl. For each factor that is read in vectors, `number_NAME(unit, k)` is a unit's k-th
   number. `set_quad_y(i, quad)` writes the i-th four results. #}
{% from "lanes.wgsl" import store_numbers %}
{% for view in (a, b) if view.lanes > 1 %}
{% set name = view.name %}
fn number_{{ name }}(unit: {{ view.unit }}, k: u32) -> Number {
{% if view.dtype == "float16" %}
  return unpack2x16float({{ "unit" if view.words == 1 else "unit[k / 2u]" }})[k % 2u];
{% else %}
  return Number(decode_{{ name }}(lane_{{ name }}(unit, k)));
{% endif %}
}
{% endfor %}
{% if y.lanes == 4 %}
fn set_quad_y(i: u32, quad: Quad) {
  let numbers = vec4<{{ y.number }}>(quad);
  {{ store_numbers(y, "i", "numbers[%d]") }}
}
{% endif %}

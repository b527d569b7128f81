{# Part of every shader of this folder: the table of sequences, and access to the tensors that rows.py describes. #}
{% from "lanes.wgsl" import store_numbers %}
// One entry of the batch. rows.py explains the fields.
struct Sequence {
{% for field in sequence_fields %}
  {{ field }}: u32,
{% endfor %}
}

fn sequence_at(batch: u32) -> Sequence {
{% set vectors = sequence_fields | length // 4 %}
{% for n in range(vectors) %}
  let fields{{ n }} = load_sequences(batch * {{ vectors }}u + {{ n }}u);
{% endfor %}
  return Sequence(
{% for field in sequence_fields %}
    fields{{ loop.index0 // 4 }}[{{ loop.index0 % 4 }}],
{% endfor %}
  );
}

{% for view in views if view.name in with_rows %}
{% set name = view.name %}
// The first unit of a row.
fn row_of_{{ name }}(batch: u32, head: u32, token: u32) -> u32 {
  return p.{{ name }}_offset + batch * p.{{ name }}_stride0 + head * p.{{ name }}_stride1 + token * p.{{ name }}_stride2;
}
{% if "float" in view.dtype and view.lanes > 1 %}
{% set numbers = "mat2x4<f32>" if view.lanes == 8 else "vec%d<f32>" % view.lanes %}
fn numbers_of_{{ name }}(unit: {{ view.unit }}) -> {{ numbers }} {
  return {{ numbers }}(
{% for k in range(view.lanes) %}
{% if view.dtype == "float16" %}
    unpack2x16float(unit{{ "[%d]" % (k // 2) if view.words > 1 }})[{{ k % 2 }}],
{% else %}
    decode_{{ name }}(lane_{{ name }}(unit, {{ k }}u)),
{% endif %}
{% endfor %}
  );
}
{% endif %}
{% endfor %}
{% if y is defined %}

// Writes four channels of a row of the result, or those of them that it has.
fn set_quad_y(row: u32, quad: u32, numbers: vec4<f32>) {
{% if y.lanes == 4 %}
  {{ store_numbers(y, "row + quad", "numbers[%d]") }}
{% else %}
  for (var channel = 4u * quad; channel < min(4u * quad + 4u, p.y_width); channel++) {
    set_y(row + channel, {{ y.number }}(numbers[channel % 4u]));
  }
{% endif %}
}
{% endif %}

{# Part of matrix.wgsl and thin.wgsl: their arithmetic, and how they store four neighbouring sums. #}
{% set is_float = y.number == "f32" %}
// Integers wrap around, so their sign plays no part.
alias Number = {{ "f32" if is_float else "u32" }};
alias Quad = vec4<Number>;
fn add_product(sums: Quad, a: Number, b: Quad) -> Quad { return {{ "fma(Quad(a), b, sums)" if is_float else "a * b + sums" }}; }

// Where four columns lie in the output and in the addend.
struct Place { inside: vec4<bool>, y: vec4<u32>, c: vec4<u32> }

fn place(matrix: u32, part: u32, columns: vec4<u32>) -> Place {
  let kept = min(columns, vec4(p.columns - 1u));
  var found = Place(columns == kept, vec4(part * p.part_size), vec4(0u));
  found.y += batch_y(matrix) + vec4(columns_y(kept[0]), columns_y(kept[1]), columns_y(kept[2]), columns_y(kept[3]));
{% if c is defined %}
  found.c += batch_c(matrix) + vec4(columns_c(kept[0]), columns_c(kept[1]), columns_c(kept[2]), columns_c(kept[3]));
{% endif %}
  return found;
}

// Scales four sums of one row, adds the addend, and stores them.
fn finish(row: u32, at: Place, sums: Quad) {
  if row >= p.rows { return; }
  var result = sums * p.scale{{ "" if is_float else "0" }};
{% if c is defined %}
  let j = at.c + rows_c(row);
{% if adds_to_rows %}
  let addend = Quad(Number(get_c(j.x)));
{% else %}
  let addend = Quad(vec4(get_c(j.x), get_c(j.y), get_c(j.z), get_c(j.w)));
{% endif %}
  result += addend * p.weight{{ "" if is_float else "0" }};
{% endif %}
  let i = at.y + rows_y(row);
{% if y.lanes == 4 %}
  if at.inside.x { set_quad_y(i.x / 4u, result); }
{% else %}
{% for lane in "xyzw" %}
  if at.inside.{{ lane }} { set_y(i.{{ lane }}, {{ y.number }}(result.{{ lane }})); }
{% endfor %}
{% endif %}
}

{% include "matrix_quads.wgsl" %}
{% include "offsets.wgsl" %}

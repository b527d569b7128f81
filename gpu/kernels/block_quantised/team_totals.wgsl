{# What the statements of team_sums.wgsl call. #}
{% from "lanes.wgsl" import store_numbers %}
{% set team = tile.team %}
var<workgroup> partial: array<array<vec4<f32>, {{ tile.merged_rows * tile.teams + 1 }}>, {{ team }}>;

fn total(i: u32) -> vec4<f32> {
  var sums = partial[0][i];
{% for member in range(1, team) %}
  sums += partial[{{ member }}][i];
{% endfor %}
  return sums;
}

// Adds the bias to the sums of four columns, and stores them.
fn finish(row: u32, column: u32, sums: vec4<f32>) {
  if row >= p.rows || column >= p.columns { return; }
  var result = sums;
{% if bias is defined %}
  let kept = min(column + vec4(0u, 1u, 2u, 3u), vec4(p.columns - 1u));
  result += vec4(get_bias(kept.x), get_bias(kept.y), get_bias(kept.z), get_bias(kept.w));
{% endif %}
  let i = row * p.columns + column;
{% if y.lanes == 1 %}
{% for c in range(4) %}
  if column + {{ c }}u < p.columns { set_y(i + {{ c }}u, result[{{ c }}]); }
{% endfor %}
{% else %}
  {{ store_numbers(y, "i / 4u", "result[%d]") }}
{% endif %}
}

{% include "block_weights.wgsl" %}

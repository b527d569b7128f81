{# Planned by product.py. `tile` is a Tile. #}
{% from "team_sums.wgsl" import place_team, units_of_levels, declare_scales, finish_sums with context %}
{% set team, unit_pieces, per_byte = tile.team, tile.terms // 16, 8 // bits %}
// As quantised_product.wgsl, on the rows of a as int8_rows.wgsl leaves them. One instruction multiplies four terms.

// A piece is 16 terms.
var<workgroup> staged: array<array<array<vec4<u32>, {{ team }}>, {{ tile.rows }}>, {{ unit_pieces }}>;
var<workgroup> staged_steps: array<array<f32, {{ team }}>, {{ tile.rows }}>;

fn run(thread: u32, local: u32) {
{{ place_team(apart=1) }}
  for (var turn = 0u; turn < p.turns; turn++) {
    let levels = {{ units_of_levels("turn") }};
{{ declare_scales() }}
{% for first in range(0, tile.rows * team, workgroup_size) %}
    stage(local + {{ first }}u, first_row, turn);
{% endfor %}
    workgroupBarrier();

    // Adding 128 less the zero point to each byte cannot carry, and flipping its top bit then makes it signed.
    let offsets = (vec4(128u) - vec4<u32>(zeros)) * 0x01010101u;
{% for quad in range(tile.terms // 4) %}
{% set word = "[%d]" % (quad // per_byte) if levels.lanes > 1 else "" %}
    let words{{ quad }} = vec4({% for c in range(4) %}levels[{{ c }}]{{ word }}, {% endfor %}) >> vec4({{ quad % per_byte * bits }}u);
    let weights{{ quad }} = ((words{{ quad }} & vec4({{ 2 ** bits - 1 }}u * 0x01010101u)) + offsets) ^ vec4(0x80808080u);
{% endfor %}
{% for row in range(tile.rows) %}
    {
      var part = vec4(0);
{% for piece in range(unit_pieces) %}
      let a{{ piece }} = staged[{{ piece }}][{{ row }}][member];
{% for k in range(4) %}
      part += dots(a{{ piece }}[{{ k }}], weights{{ 4 * piece + k }});
{% endfor %}
{% endfor %}
      sum{{ row }} = fma(vec4<f32>(part) * staged_steps[{{ row }}][member], scales, sum{{ row }});
    }
{% endfor %}
    workgroupBarrier();
  }
{{ finish_sums() }}
}

// Stores the i-th of a turn's units of a. Past the end of the sum its step is 0.
fn stage(i: u32, first_row: u32, turn: u32) {
{% if tile.rows * team < workgroup_size %}
  if i >= {{ tile.rows * team }}u { return; }
{% endif %}
  let row = i / {{ team }}u % {{ tile.rows }}u;
  let member = i % {{ team }}u;
  let unit = turn * {{ team }}u + member;
  let at = min(first_row + row, p.rows - 1u) * p.units + min(unit, p.units - 1u);
{% for piece in range(unit_pieces) %}
  staged[{{ piece }}][row][member] = load_a({{ unit_pieces }}u * at + {{ piece }}u);
{% endfor %}
  staged_steps[row][member] = select(0.0, get_steps(at), unit < p.units);
}

fn dots(a: u32, weights: vec4<u32>) -> vec4<i32> {
  return vec4({% for c in "xyzw" %}dot4I8Packed(a, weights.{{ c }}), {% endfor %});
}

{% include "team_totals.wgsl" %}

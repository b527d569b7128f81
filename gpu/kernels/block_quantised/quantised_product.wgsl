{# Planned by product.py. `tile` is a Tile. #}
{% from "lanes.wgsl" import lane, load %}
{% from "team_sums.wgsl" import place_team, units_of_levels, declare_scales, finish_sums with context %}
{% set rows, team, per_word = tile.rows, tile.team, 32 // bits %}
{# A piece is the same few terms of each row, which one invocation stages. #}
{% set piece_terms = [a.lanes, 4 // rows] | max %}
{% set piece_quads, piece_loads = piece_terms * rows // 4, piece_terms // a.lanes %}
{% set unit_pieces = tile.terms // piece_terms %}
{% set pieces = team * unit_pieces %}
{% set own_pieces = range(0, pieces, workgroup_size) %}
{% set has_whole_zeros = codebook is not defined and (zeros is not defined or zeros.dtype == "uint8") %}
{# Where the n-th load of a piece lies in its row of a. #}
{% macro place(turn, first, n) %}
(({{ turn }}) * {{ pieces }}u + local + {{ first }}u) * {{ piece_loads }}u + {{ n }}u
{%- endmacro %}
{# Loads what a turn needs, and leaves it as it lies in memory: whatever worked on it here would wait for it. #}
{% macro fetch(turn, keyword) %}
{% for first in own_pieces %}
{% for n in range(piece_loads) %}
{% for row in range(rows) %}
    {{ keyword }} a{{ first }}_{{ n }}_{{ row }} = {{ load(a, "start%d + min(%s, row_loads - 1u)" % (row, place(turn, first, n))) }};
{% endfor %}
{% endfor %}
{% endfor %}
    {{ keyword }} next_levels = {{ units_of_levels(turn) }};
{% endmacro %}
// Each team of {{ team }} invocations multiplies {{ rows }} rows of a by the weights of four columns. In a turn, every member loads
// one unit of each column's levels, and restores them in registers. The teams share their rows of a.

// A piece lies term by term, so that a quad serves few weights. Its spare quad spreads the stores over the banks.
struct Piece { quads: array<array<vec4<f32>, {{ team }}>, {{ piece_quads }}>, spare: vec4<f32> }
var<workgroup> staged: array<Piece, {{ unit_pieces }}>;

fn run(thread: u32, local: u32) {
  // Neighbours read the same terms of a in pairs, which halves the time of that on NVIDIA's GPUs.
{{ place_team(apart=2) }}
  let row_loads = p.terms / {{ a.lanes }}u;
{% for row in range(rows) %}
  let start{{ row }} = min(first_row + {{ row }}u, p.rows - 1u) * row_loads;
{% endfor %}
{{ fetch("0u", "var") if tile.loads_ahead }}
  for (var turn = 0u; turn < p.turns; turn++) {
{{ fetch("turn", "let") if not tile.loads_ahead }}
    let levels = next_levels;
{{ declare_scales() }}
{% for first in own_pieces %}
    if {{ "local + %du < %du" % (first, pieces) if first + workgroup_size > pieces else "true" }} {
      // Past the end of the sum, a is 0.
{% for n in range(piece_loads) %}
{% for row in range(rows) %}
      let kept{{ n }}_{{ row }} = select({{ a.unit }}(), a{{ first }}_{{ n }}_{{ row }}, {{ place("turn", first, n) }} < row_loads);
{% endfor %}
{% endfor %}
      let piece = local + {{ first }}u;
{% for quad in range(piece_quads) %}
      staged[piece % {{ unit_pieces }}u].quads[{{ quad }}][piece / {{ unit_pieces }}u] = vec4(
{% for i in range(4 * quad, 4 * quad + 4) %}
        decode_a({{ lane(a, "kept%d_%d" % (i // rows // a.lanes, i % rows), i // rows % a.lanes) }}),
{% endfor %}
      );
{% endfor %}
    }
{% endfor %}
    workgroupBarrier();
{% if tile.loads_ahead %}
    if turn + 1u < p.turns {
{{ fetch("turn + 1u", "") }}
    }
{% endif %}

    // A unit lies within one block, so its sum is scaled once.
{% for row in range(rows) %}
    var part{{ row }} = vec4(0.0);
{% endfor %}
{% for term in range(tile.terms) %}
{% set word = "[%d]" % (term // per_word) if levels.lanes > 1 else "" %}
    let numbers{{ term }} = numbers_of(vec4({% for c in range(4) %}levels[{{ c }}]{{ word }}, {% endfor %}), {{ term % per_word }}u, zeros);
{% for row in range(rows) %}
{% set i = term * rows + row %}
{% if i % 4 == 0 %}
    let quad{{ i // 4 }} = staged[{{ term // piece_terms }}].quads[{{ i // 4 % piece_quads }}][member];
{% endif %}
{% set order = ".wzyx" if row % 2 else "" %}
    part{{ row }} = fma(vec4(quad{{ i // 4 }}[{{ i % 4 }}]), numbers{{ term }}{{ order }}, part{{ row }}{{ order }}){{ order }};
{% endfor %}
{% endfor %}
{% for row in range(rows) %}
    sum{{ row }} = fma(part{{ row }}, scales, sum{{ row }});
{% endfor %}
    workgroupBarrier();
  }
{{ finish_sums() }}
}

// `number_of` for the words of four columns.
fn numbers_of(words: vec4<u32>, lane: u32, zeros: vec4<f32>) -> vec4<f32> {
{% if has_whole_zeros %}
  // Converting an integer is slow. Under the exponent that makes its lowest bit worth 1, a level is a float as it lies,
  // but for a power of two, which is taken off with the zero point. The exponent is worked out from a uniform so that
  // it is held in a register: one instruction then both masks and merges.
  let place = lane * {{ bits }}u % 16u;
  let masked = (words >> vec4(lane * {{ bits }}u - place)) & vec4({{ 2 ** bits - 1 }}u << place);
  let raised = bitcast<vec4<f32>>(masked | vec4(p.bits_of_2_to_24 - ((place + 1u) << 23u)));
  return raised - (zeros + f32(1u << (23u - place)));
{% else %}
  return vec4(
{% for c in "xyzw" %}
    number_of(words.{{ c }}, lane, zeros.{{ c }}),
{% endfor %}
  );
{% endif %}
}

{% include "team_totals.wgsl" %}

{# Planned by product.py. `tile` is a Tile. #}
{% from "team_sums.wgsl" import place_team, load_weights, finish_sums with context %}
{% set team, quads = tile.team, tile.quads %}
{% set word_quads = 8 // bits %}
{# One load of a brings a piece, of one or two quads. #}
{% set piece_quads = [a.lanes // 4, 1] | max %}
{% set row_pieces = team * quads // piece_quads %}
{% set pieces = tile.rows * row_pieces %}
{% set has_whole_zeros = codebook is not defined and (zeros is not defined or zeros.dtype == "uint8") %}
// Each team of {{ team }} invocations multiplies {{ tile.rows }} rows of a by the weights of four columns. In a turn, every member loads
// one unit of each column's levels, and restores them in registers. The teams share their rows of a.

// A quad is four terms. There is a Line for each quad of a unit, and its spare quad spreads those over the banks.
struct Line { rows: array<array<vec4<f32>, {{ team }}>, {{ tile.rows }}>, spare: vec4<f32> }
var<workgroup> staged: array<Line, {{ quads }}>;

fn run(thread: u32, local: u32) {
{{ place_team() }}
  for (var turn = 0u; turn < p.turns; turn++) {
{% for first in range(0, pieces, workgroup_size) %}
    let i{{ loop.index0 }} = local + {{ first }}u;
    let piece{{ loop.index0 }} = piece_of_a(first_row + i{{ loop.index0 }} / {{ row_pieces }}u, turn * {{ row_pieces }}u + i{{ loop.index0 }} % {{ row_pieces }}u);
{% endfor %}
{{ load_weights() }}
{% for first in range(0, pieces, workgroup_size) %}
    stage(i{{ loop.index0 }}, piece{{ loop.index0 }});
{% endfor %}
    workgroupBarrier();

    // A unit lies within one block, so its sum is scaled once.
{% for row in range(tile.rows) %}
    var part{{ row }} = vec4(0.0);
{% endfor %}
{% for quad in range(quads) %}
{% set word = "[%d]" % (quad // word_quads) if levels.lanes > 1 else "" %}
    {
      let words = vec4(levels_x{{ word }}, levels_y{{ word }}, levels_z{{ word }}, levels_w{{ word }});
{% for k in range(4) %}
      let numbers{{ k }} = numbers_of(words, {{ quad % word_quads * 4 + k }}u, zeros);
{% endfor %}
{% for row in range(tile.rows) %}
      let a{{ row }} = staged[{{ quad }}].rows[{{ row }}][member];
{% for k in range(4) %}
      part{{ row }} = fma(vec4(a{{ row }}[{{ k }}]), numbers{{ k }}, part{{ row }});
{% endfor %}
{% endfor %}
    }
{% endfor %}
{% for row in range(tile.rows) %}
    sum{{ row }} = fma(part{{ row }}, scales, sum{{ row }});
{% endfor %}
    workgroupBarrier();
  }
{{ finish_sums() }}
}

{% if a.lanes == 1 %}
alias Piece = vec4<u32>;
{% else %}
alias Piece = {{ a.unit }};
{% endif %}
// Past the end of the sum, a is 0.
fn piece_of_a(row: u32, piece: u32) -> Piece {
  let start = min(row, p.rows - 1u) * p.terms;
{% if a.lanes == 1 %}
  let terms = 4u * piece + vec4(0u, 1u, 2u, 3u);
  let i = start + min(terms, vec4(p.terms - 1u));
  return select(Piece(), vec4(bits_a(i.x), bits_a(i.y), bits_a(i.z), bits_a(i.w)), terms < vec4(p.terms));
{% else %}
  let count = p.terms / {{ a.lanes }}u;
  return select(Piece(), load_a(start / {{ a.lanes }}u + min(piece, count - 1u)), piece < count);
{% endif %}
}

// Stores the i-th of a turn's pieces.
fn stage(i: u32, piece: Piece) {
{% if pieces % workgroup_size %}
  if i >= {{ pieces }}u { return; }
{% endif %}
  let quad = i * {{ piece_quads }}u;
{% for n in range(piece_quads) %}
  staged[(quad + {{ n }}u) % {{ quads }}u].rows[quad / {{ quads * team }}u % {{ tile.rows }}u][quad / {{ quads }}u % {{ team }}u] = vec4(
{% for k in range(4 * n, 4 * n + 4) %}
    decode_a({{ "piece[%d]" % k if a.lanes == 1 else "lane_a(piece, %du)" % k }}),
{% endfor %}
  );
{% endfor %}
}

// `number_of` for the words of four columns.
fn numbers_of(words: vec4<u32>, lane: u32, zeros: vec4<f32>) -> vec4<f32> {
{% if has_whole_zeros %}
  // Converting an integer is slow. Under the exponent that makes its lowest bit worth 1, a level is a float as it lies,
  // but for a power of two, which is taken off with the zero point. The exponent comes from a uniform so that it is
  // held in a register: one instruction then both masks and merges.
  let place = lane * {{ bits }}u % 16u;
  let masked = (words >> vec4(lane * {{ bits }}u - place)) & vec4({{ 2 ** bits - 1 }}u << place);
  let raised = bitcast<vec4<f32>>(masked | vec4(p.bits_of_2_to_23 - (place << 23u)));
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

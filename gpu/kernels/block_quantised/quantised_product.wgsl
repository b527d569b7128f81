{# Planned by product.py. `tile` is a Tile. #}
{% from "lanes.wgsl" import store_numbers %}
{% set team, teams, quads, merged_rows = tile.team, tile.teams, tile.quads, tile.merged_rows %}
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
var<workgroup> partial: array<array<vec4<f32>, {{ merged_rows * teams + 1 }}>, {{ team }}>;

fn run(thread: u32, local: u32) {
  let index = thread / WORKGROUP_SIZE;
  let first_row = index % p.row_tiles * {{ tile.rows }}u;
  let first_column = index / p.row_tiles * {{ 4 * teams }}u;
  let member = local % {{ team }}u;
  let own_team = local / {{ team }}u;
  // Past the edge the last column is repeated, and its sums are not stored.
  let columns = min(first_column + 4u * own_team + vec4(0u, 1u, 2u, 3u), vec4(p.columns - 1u));
{% for row in range(tile.rows) %}
  var sum{{ row }} = vec4(0.0);
{% endfor %}
  for (var turn = 0u; turn < p.turns; turn++) {
{% for first in range(0, pieces, workgroup_size) %}
    let i{{ loop.index0 }} = local + {{ first }}u;
    let piece{{ loop.index0 }} = piece_of_a(first_row + i{{ loop.index0 }} / {{ row_pieces }}u, turn * {{ row_pieces }}u + i{{ loop.index0 }} % {{ row_pieces }}u);
{% endfor %}
    let unit = min(turn * {{ team }}u + member, p.units - 1u);
    let block = block_of(unit * {{ 4 * quads }}u);
{% for c in "xyzw" %}
    let levels_{{ c }} = load_levels(columns.{{ c }} * p.units + unit);
{% endfor %}
    let scales = vec4(scale_of(columns.x, block), scale_of(columns.y, block), scale_of(columns.z, block), scale_of(columns.w, block));
    let zeros = vec4(zero_of(columns.x, block), zero_of(columns.y, block), zero_of(columns.z, block), zero_of(columns.w, block));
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

  // The members' sums meet in workgroup memory, {{ merged_rows }} rows at a time.
{% for first in range(0, tile.rows, merged_rows) %}
{% if not loop.first %}
  workgroupBarrier();
{% endif %}
{% for row in range(merged_rows) %}
  partial[member][{{ row * teams }}u + own_team] = sum{{ first + row }};
{% endfor %}
  workgroupBarrier();
  if local < {{ merged_rows * teams }}u {
    finish(first_row + {{ first }}u + local / {{ teams }}u, first_column + local % {{ teams }}u * 4u, total(local));
  }
{% endfor %}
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

{# Planned by sample.py. `planes`, `rows` and `columns` are each a Pattern of bands.py. #}
{% from "lanes.wgsl" import load_neighbours, packed_unit, straddling_word %}
{% set patterns = {"plane": planes, "row": rows, "column": columns} %}
{% set only_copies = arithmetic is undefined %}
{% set has_floats = not only_copies and arithmetic == "float" %}
{% set packs_halves = has_floats and y.dtype == "float16" and y.lanes > 1 %}
{% set fills = planes.fills or rows.fills or columns.fills %}
{% set realigns = helpers > 0 %}
{# Where the lanes are neighbours in the source too, a "column" is a whole vector. #}
{% set is_vector = x.lanes > 1 %}
// Resamples several axes at once from tables, with the output seen as [batch, plane, row, column].
// An invocation computes a block of {{ rows.size }} by {{ y.lanes }} outputs. It does so without a loop, because naga
// guards each loop with a counter, which costs more than the arithmetic does.
// At the edges it loads beyond its row, or beyond x, which WebGPU makes safe. No output depends on those loads.
{% if only_copies %}
alias Value = u32;
const OUTSIDE = 0x80000000u;
{% else %}
{% include "weighted_sum.wgsl" %}
{% endif %}
alias Lanes = array<Value, {{ y.lanes }}>;

// On each level, the block belongs to one group of outputs. The group's entry in the table says where its windows
// start, and then gives its weights.
var<private> batch_start: u32;
{% for level, pattern in patterns.items() %}
{% set weight_count = pattern.size * pattern.taps * weight_words if pattern.taps > 1 else 0 %}
{% set vectors = (pattern.windows + weight_count + 3) // 4 %}
var<private> {{ level }}_group: u32;
var<private> {{ level }}: array<vec4<u32>, {{ vectors }}>;
fn enter_{{ level }}(group: u32) {
  {{ level }}_group = group;
{% if pattern.has_table %}
{% for n in range(vectors) %}
  {{ level }}[{{ n }}] = load_table(p.{{ level }}_table + {{ n }}u * p.{{ level }}_groups + group);
{% endfor %}
{% elif level == "row" %}
  row[0].x = group * {{ pattern.size }}u * p.row_stride;
{% elif level == "column" and realigns %}
  column[0].x = select(group * {{ y.lanes }}u - p.lead, 0u, group + 1u == p.column_groups);
{% elif level == "column" %}
  column[0].x = group * {{ y.lanes }}u;
{% endif %}
}
{% endfor %}

{# Word n of a level's entry:  row[1].z #}
{% macro entry(level, n) %}
{{ level }}[{{ n // 4 }}].{{ "xyzw"[n % 4] }}
{%- endmacro %}
{# The weight of one tap of one of the group's outputs. #}
{% macro weight(level, output, tap) %}
{% set pattern = patterns[level] %}
{% set first_word = pattern.windows + (output * pattern.taps + tap) * weight_words %}
{% if weight_words == 1 %}
Weight({{ entry(level, first_word) }})
{%- else %}
Weight({{ entry(level, first_word) }}, {{ entry(level, first_word + 1) }})
{%- endif %}
{% endmacro %}
{# Whether a window lies outside the input, so that it reads the fill value. #}
{% macro is_outside(level, window) %}
{% if patterns[level].fills %}
{{ entry(level, window) }} >= OUTSIDE
{%- else %}
false
{%- endif %}
{% endmacro %}
{% include "sample_source_row.wgsl" %}

{% if realigns %}
{% include "sample_realign.wgsl" %}

{% endif %}
{% if has_floats %}
{% include "sample_careful.wgsl" %}

{% endif %}
{# A statement that writes row r of the block. #}
{% macro write_row(r, unit) %}
{% if realigns %}
stage_unit({{ r }}, local, {{ unit }});
{%- elif y.lanes == 1 %}
if {{ r }} < height { put_y((line + {{ r }}) * p.column_groups + slot, {{ unit }}); }
{%- else %}
if {{ r }} < height { store_y((line + {{ r }}) * p.column_groups + slot, {{ unit }}); }
{%- endif %}
{% endmacro %}
fn run(thread: u32, local: u32) {
{% if realigns %}
  // The last few invocations of a workgroup only help their neighbours, and the next workgroup repeats their blocks.
  let block = thread - thread / WORKGROUP_SIZE * HELPERS;
{% else %}
  if thread >= p.threads { return; }
  let block = thread;
{% endif %}
  let slot = block % p.column_groups;
  let strip = block / p.column_groups;  // Counts the groups of rows in the whole batch.
  let sheet = strip / p.row_groups;  // Counts the planes in the whole batch.
  enter_column(slot);
  enter_row(strip % p.row_groups);
{% if planes.has_table %}
  enter_plane(sheet % p.plane_groups);
  batch_start = sheet / p.plane_groups * p.batch_stride;
{% else %}
  batch_start = sheet * p.batch_stride;
{% endif %}
  let line = sheet * p.rows + row_group * {{ rows.size }}u;
  // The rows from here to the plane's end. The last may be cut short, if it holds several items of the batch.
  let height = p.rows - row_group * {{ rows.size }}u - u32(slot >= p.last_row_slots);

{% for n in range(rows.loads) %}
  let source{{ n }} = source_row(
    batch_start + {{ entry("row", n // rows.span) }} + {{ n % rows.span }}u * p.row_stride,
{% if fills %}
    {{ is_outside("plane", 0) }} || {{ is_outside("row", n) }},
{% endif %}
  );
{% endfor %}
{% if has_floats %}
  // One test of this sum finds a NaN or a large number anywhere in the block.
  var squares = 0.0;
{% endif %}
{% for r in range(rows.size) %}

  // Row {{ r }} of the block.
{% for lane in range(y.lanes) %}
{% if rows.taps == 1 %}
  let out{{ r }}_{{ lane }} = source{{ rows.firsts[r] }}[{{ lane }}];
{% else %}
  var sum{{ r }}_{{ lane }} = Sum();
{% for tap in range(rows.taps) %}
  sum{{ r }}_{{ lane }} = add_tap(sum{{ r }}_{{ lane }}, {{ weight("row", r, tap) }}, source{{ rows.firsts[r] + tap }}[{{ lane }}]);  // Row tap {{ tap }}
{% endfor %}
  let out{{ r }}_{{ lane }} = settle(sum{{ r }}_{{ lane }});
{% endif %}
{% endfor %}
  let sums{{ r }} = Lanes(
{% for lane in range(y.lanes) %}
    out{{ r }}_{{ lane }},
{% endfor %}
  );
{% set each_sum %}sums{{ r }}[%d]{% endset %}
{% if only_copies %}
  let unit{{ r }} = {{ packed_unit(y, each_sum) }};
{% elif packs_halves %}
  let unit{{ r }} = {{ y.unit }}(
{% for word in range(y.words) %}
    pack2x16float(vec2({{ each_sum % (2 * word) }}, {{ each_sum % (2 * word + 1) }})),
{% endfor %}
  );
{% else %}
  let unit{{ r }} = {{ packed_unit(y, "narrow(%s)" % each_sum) }};
{% endif %}
{% if has_floats %}
{% for lane in range(y.lanes) %}
  squares = fma(sums{{ r }}[{{ lane }}], sums{{ r }}[{{ lane }}], squares);
{% endfor %}
{% endif %}
  {{ write_row("%du" % r, "unit%d" % r) }}
{% endfor %}
{% if has_floats %}

  // A NaN may have come from an infinity times a weight of zero, so such a block is done again with care.
  let squares_bits = bitcast<u32>(squares) & 0x7fffffffu;
{% if packs_halves %}
  // So is one with a number beyond float16's range, for which pack2x16float is undefined.
  let is_suspect = squares_bits > bitcast<u32>(65504.0f * 65504.0f);
{% else %}
  let is_suspect = squares_bits > 0x7f800000u;
{% endif %}
  if is_suspect {
    for (var r = 0u; r < {{ rows.size }}u; r++) {
      let sums = careful_sums(r);
      {{ write_row("r", packed_unit(y, "narrow(sums[%d])")) }}
    }
  }
{% endif %}
{% if realigns %}
  workgroupBarrier();
  if line < p.lines { store_staged(local, line, height); }
{% endif %}
}

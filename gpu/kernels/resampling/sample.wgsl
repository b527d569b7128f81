{% import "lanes.wgsl" as pack %}
{% set copies = arithmetic is undefined %}
{% set realigns = helpers > 0 %}
{% set has_floats = not copies and arithmetic == "float" %}
{% set fills = planes.fills or rows.fills or columns.fills %}
{% set lanes = range(y.lanes) %}
{# Where the lanes are neighbours in the source too, a "column" is a whole vector. #}
{% set is_vector = x.lanes > 1 %}
{% set patterns = {"plane": planes, "row": rows, "column": columns} %}
// Resamples several axes at once from tables, with the output seen as [batch, plane, row, column].
// An invocation computes a block of {{ rows.size }} by {{ y.lanes }} outputs. It does so without a loop, because naga
// guards each loop with a counter, which costs more than the arithmetic does.
// At the edges it loads beyond its row, or beyond x, which WebGPU makes safe. No output depends on those loads.
{% if copies %}
alias Value = u32;
const OUTSIDE = 0x80000000u;
{% else %}
{% include "weighted_sum.wgsl" %}
{% endif %}
alias Lanes = array<Value, {{ y.lanes }}>;

// A block's place on each level, and its entries of the table: where its windows start, then their weights.
var<private> batch_start: u32;
{% for level, pattern in patterns.items() %}
{% set vectors = (pattern.windows + (pattern.size * pattern.taps * weight_words if pattern.taps > 1 else 0) + 3) // 4 %}
var<private> {{ level }}_group: u32;
var<private> {{ level }}: array<vec4<u32>, {{ vectors }}>;
fn enter_{{ level }}(group: u32) {
  {{ level }}_group = group;
{% for n in range(vectors if pattern.has_table else 0) %}
  {{ level }}[{{ n }}] = load_table(p.{{ level }}_table + {{ n }}u * p.{{ level }}_groups + group);
{% endfor %}
{% if level == "column" and not pattern.has_table %}
  column[0].x = {{ "select(group * %du - p.lead, 0u, group + 1u == p.column_groups)" % y.lanes if realigns else "group * %du" % y.lanes }};
{% elif level == "row" and not pattern.has_table %}
  row[0].x = group * {{ pattern.size }}u * p.row_stride;
{% endif %}
}
{% endfor %}

{% macro word(level, n) %}{{ level }}[{{ n // 4 }}].{{ "xyzw"[n % 4] }}{% endmacro %}
{% macro is_outside(level, n) %}{{ word(level, n) ~ " >= OUTSIDE" if patterns[level].fills else "false" }}{% endmacro %}
{# Output n of a level's group, from the caller's values. `step` adds one product. #}
{% macro weighed(level, n, step) %}
{% set pattern = patterns[level] %}
{% if pattern.taps == 1 %}
{{ caller(pattern.firsts[n]) }}
{%- else %}
{{ (step ~ "(") * pattern.taps }}{{ "Sum()" if step == "add_tap" else "Value()" }}
{%- for k in range(pattern.taps) %}
{% set at = pattern.windows + (n * pattern.taps + k) * weight_words %}
, Weight({{ word(level, at) }}{{ ", " ~ word(level, at + 1) if weight_words == 2 }}), {{ caller(pattern.firsts[n] + k) }})
{%- endfor %}
{% endif %}
{% endmacro %}
// The block's columns of the source row at `start`, resampled over planes and columns.
fn source_row(start: u32{{ ", is_outside: bool" if fills }}) -> Lanes {
{% set width = x.lanes if is_vector else columns.span %}
{% for q in range(planes.loads) %}
{% for w in range(columns.windows) %}
{% set at = "at%d_%d" % (q, w) %}
  let {{ at }} = start + {{ word("plane", q // planes.span) }}{{ " + %du * p.plane_stride" % (q % planes.span) if q % planes.span }} + {{ word("column", w) }};
{% if is_vector %}
  let {{ at }}_unit = load_x({{ at }} / {{ x.lanes }}u);
{% for n in range(width) %}
  let x{{ q }}_{{ w }}_{{ n }} = lane_x({{ at }}_unit, {{ n }}u);
{% endfor %}
{% else %}
{{ pack.run(x, at, width, "x%d_%d_" % (q, w) ~ "%d") }}
{%- endif %}
{% endfor %}
{% endfor %}
{% for n in range(columns.windows * width) %}
{% if fills %}
  let mixed{{ n }} = select(x0_{{ n // width }}_{{ n % width }}, p.fill{{ n % 2 }}, is_outside || {{ is_outside("column", n // width) }});
{% else %}
  let mixed{{ n }} = {% call(q) weighed("plane", 0, "add_element") %}{{ "widen" if not copies }}(x{{ q }}_{{ n // width }}_{{ n % width }}){% endcall %};
{% endif %}
{% endfor %}
  return Lanes(
{% set is_second = planes.taps > 1 and columns.taps > 1 %}
{% for l in lanes %}
    {{ "settle" if is_second }}({% call(n) weighed("column", 0 if is_vector else l, "add_tap" if is_second else "add_element") %}mixed{{ n * width + l if is_vector else n }}{% endcall %}),
{% endfor %}
  );
}

{% if realigns %}
{% include "sample_realign.wgsl" %}

{% endif %}
{% macro hand_on(r, unit) %}
{% if realigns %}
stage_unit({{ r }}, local, {{ unit }});
{%- else %}
if {{ r }} < height { {{ "put_y" if y.lanes == 1 else "store_y" }}((line + {{ r }}) * p.column_groups + slot, {{ unit }}); }
{%- endif %}
{% endmacro %}
{% if has_floats %}
{% include "sample_careful.wgsl" %}

{% endif %}
fn run(thread: u32, local: u32) {
{% if realigns %}
  // The last few invocations of a workgroup only help their neighbours, and the next one repeats them.
  let item = thread - thread / WORKGROUP_SIZE * HELPERS;
{% else %}
  if thread >= p.threads { return; }
  let item = thread;
{% endif %}
  let slot = item % p.column_groups;
  let strip = item / p.column_groups;
  let sheet = strip / p.row_groups;  // The planes of the whole batch, counted through.
  enter_column(slot);
  enter_row(strip % p.row_groups);
{% if planes.has_table %}
  enter_plane(sheet % p.plane_groups);
{% endif %}
  batch_start = sheet{{ " / p.plane_groups" if planes.has_table }} * p.batch_stride;
  let line = sheet * p.rows + row_group * {{ rows.size }}u;
  // The rows from here to the plane's end. The last may be cut short, if it holds several items of the batch.
  let height = p.rows - row_group * {{ rows.size }}u - u32(slot >= p.last_row_slots);

{% for n in range(rows.loads) %}
  let source{{ n }} = source_row(batch_start + {{ word("row", n // rows.span) }} + {{ n % rows.span }}u * p.row_stride{{ ", %s || %s" % (is_outside("plane", 0), is_outside("row", n)) if fills }});
{% endfor %}
{% set packs_halves = y.dtype == "float16" and y.lanes > 1 and not copies %}
{% if has_floats %}
  var squares = 0.0;
{% endif %}
{% for r in range(rows.size) %}
{% set name = "sums%d" % r %}
  let {{ name }} = Lanes(
{% for l in lanes %}
    {{ "settle" if rows.taps > 1 }}({% call(n) weighed("row", r, "add_tap") %}source{{ n }}[{{ l }}]{% endcall %}),
{% endfor %}
  );
  let unit{{ r }} = {{ pack.halves(y, name ~ "[%d]", "pack2x16float") if packs_halves else pack.unit(y, ("" if copies else "narrow") ~ "(" ~ name ~ "[%d])") }};
{% for l in lanes if has_floats %}
  squares = fma({{ name }}[{{ l }}], {{ name }}[{{ l }}], squares);
{% endfor %}
  {{ hand_on("%du" % r, "unit%d" % r) }}
{% endfor %}
{% if has_floats %}
  // After a NaN{{ ", or a number that pack2x16float may not take," if packs_halves }} the block is done again.
  if (bitcast<u32>(squares) & 0x7fffffffu) > {{ "bitcast<u32>(65504.0f * 65504.0f)" if packs_halves else "0x7f800000u" }} {
    for (var r = 0u; r < {{ rows.size }}u; r++) {
      let sums = careful_sums(r);
      {{ hand_on("r", pack.unit(y, "narrow(sums[%d])")) }}
    }
  }
{% endif %}
{% if realigns %}
  workgroupBarrier();
  if line < p.lines { store_staged(local, line, height); }
{% endif %}
}

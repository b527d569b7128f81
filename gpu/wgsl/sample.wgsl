{% import "lanes.wgsl" as pack %}
{% set copies = arithmetic == "bits" %}
{% set units = 1 if x.lanes > 1 else lane_count %}
{% set result = "sum%d" if copies else "narrow(sum%d)" %}
{% set taps = column_taps or 1 %}
{# Measured: quicker with two row taps, slower with four. #}
{% set redoes_from_table = arithmetic == "float" and column_taps and x.lanes == 1 and row_taps <= 2 %}
// Resamples several axes at once from tables, with the output seen as [batch, plane, row, column, inner].
// An invocation owns a few neighbouring columns, whose table entries it keeps in registers, and walks
// down a strip of rows.
{% if copies %}
alias Value = u32;
const OUTSIDE = 0x80000000u;
{% else %}
{% include "weighted_sum.wgsl" %}
alias Value = Sum;
{% endif %}
alias Lanes = array<Value, {{ lane_count }}>;

{# A table entry is a source offset, and a weight unless elements are only copied. #}
{% set entry_type = "u32" if copies else "vec2<u32>" %}
{% set offset = "" if copies else ".x" %}
{% macro entry(level, taps, k, position) %}
{% if taps %}
load_table(p.{{ level }}_table + {{ position }} * {{ taps }}u + {{ k }}u)
{%- else %}
{{ entry_type }}({{ position }} * p.{{ level }}_stride)
{%- endif %}
{% endmacro %}
var<private> planes: array<{{ entry_type }}, {{ plane_taps or 1 }}>;
var<private> columns: array<{{ entry_type }}, {{ units * taps }}>;

{# The load that tap k of lane l reads. Stretched columns overlap, so their lanes share one window. #}
{% macro loaded(q, l, k) %}
{% if x.lanes > 1 %}
lane_x(x{{ q }}_{{ k }}, {{ l }}u)
{%- else %}
x{{ q }}_{{ k if shares_window else l * taps + k }}
{%- endif %}
{% endmacro %}
{% macro mix(careful) %}
{% for l in range(lane_count) %}
  lanes[{{ l }}] = Sum();
{% for q in range(plane_taps or 1) %}
  across = {{ "Sum()" if taps > 1 else "widen(%s)" % loaded(q, l, 0) }};
{% for k in range(taps if taps > 1 else 0) %}
  across = add_tap(across, columns[{{ l % units * taps + k }}].y, widen({{ loaded(q, l, k) }}), {{ careful }});
{% endfor %}
  lanes[{{ l }}] = {{ "add_tap(lanes[%d], planes[%d].y, across, %s)" % (l, q, careful) if plane_taps > 1 else "across" }};
{% endfor %}
{% endfor %}
{% endmacro %}
{% if redoes_from_table %}
var<private> own_slot: u32;
fn careful_lane(lane: u32, row: u32) -> Sum {
  var sum = Sum();
{% for q in range(plane_taps or 1) %}
  {
    var across = Sum();
    for (var k = 0u; k < p.column_taps; k++) {
      let tap = load_table((lane * p.column_taps + k) * p.slots + own_slot);
      let value = widen({{ "load_x" if x.unit == "f16" else "bits_x" }}(planes[{{ q }}].x + row + tap.x));
      across = {{ "add_tap(across, tap.y, value, true)" if taps > 1 else "value" }};
    }
    sum = {{ "add_tap(sum, planes[%d].y, across, true)" % q if plane_taps > 1 else "across" }};
  }
{% endfor %}
  return sum;
}
{% endif %}
// This invocation's columns of the source row at `row`, resampled over planes and columns.
fn source_row(row: u32) -> Lanes {
  var lanes: Lanes;
{% for q in range(plane_taps or 1) %}
  let base{{ q }} = planes[{{ q }}]{{ offset }} + row;
{% for n in range(taps if shares_window else units * taps) %}
  let at{{ q }}_{{ n }} = (base{{ q }} + {{ "columns[0].x + %du" % n if shares_window else "columns[%d]%s" % (n, offset) }}){{ " & ~OUTSIDE" if fills }};
  let x{{ q }}_{{ n }} = {{ "load_x(at%d_%d / %du)" % (q, n, x.lanes) if x.lanes > 1 or x.unit == "f16" else "bits_x(at%d_%d)" % (q, n) }};
{% endfor %}
{% endfor %}
{% if copies %}
{% for l in range(lane_count) %}
  lanes[{{ l }}] = {{ "select(%s, p.fill%d, (planes[0] | row | columns[%d]) >= OUTSIDE)" % (loaded(0, l, 0), l % 2, l % units) if fills else loaded(0, l, 0) }};
{% endfor %}
{% else %}
  var across: Sum;
{{ mix("false") }}
{%- if arithmetic == "float" and (taps > 1 or plane_taps > 1) %}
  if is_nan({% for l in range(lane_count) %}{{ " + " if l }}lanes[{{ l }}]{% endfor %}) {
{% if redoes_from_table %}
    // From the table again and in loops, so that this rare path costs the usual one no registers.
{% for l in range(lane_count) %}
    lanes[{{ l }}] = careful_lane({{ l }}u, row);
{% endfor %}
  }
{% else %}
{{ mix("true") | indent(2, true) }}  }
{% endif %}
{% endif %}
{% endif %}
  return lanes;
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let strip = thread / p.threads_per_row % p.strips;
  let plane = thread / p.threads_per_row / p.strips;
  var row = strip / p.row_step * p.row_step * p.strip_rows + strip % p.row_step;
  var start = (plane * p.rows + row) * p.width;
  // Lanes line up with memory, not with the row. `row_step` keeps that shift the same down a strip.
  let shift = start % {{ lane_count }}u;
{% if seams %}
  // This pass does the two ends of each row, which share their vectors with other rows.
  let place = thread % 2u * ((shift + p.width - 1u) / {{ lane_count }}u);
{% else %}
  let place = thread % p.threads_per_row;
{% endif %}
  let first = place * {{ lane_count }}u - shift;
  let is_whole = first < p.width && first + {{ lane_count }}u <= p.width;
  if {{ "is_whole || place < thread % 2u" if seams else "!is_whole" }} { return; }
  // The last row may be cut short, if it holds several items of the batch.
  let end_row = min(row + p.row_step * p.strip_rows, p.rows - u32(place >= p.last_row_places));

{% if x.lanes > 1 %}
  let slot = first / p.inner;
{% else %}
  let slot = shift / p.shift_step * p.places + place;
{% if redoes_from_table %}
  own_slot = slot;
{% endif %}
{% endif %}
{% for n in range(units * taps) %}
{% if column_taps %}
  columns[{{ n }}] = load_table({{ n }}u * p.slots + slot);
{% else %}
  columns[{{ n }}] = {{ entry_type }}({{ "0u" if x.lanes > 1 else "min(first + %du, p.width - 1u)" % n }});
{% endif %}
{% if x.lanes > 1 %}
  columns[{{ n }}]{{ offset }} += first % p.inner;
{% endif %}
{% endfor %}
{% for q in range(plane_taps or 1) %}
  planes[{{ q }}] = {{ entry("plane", plane_taps, q, "(plane % p.planes)") }};
  planes[{{ q }}]{{ offset }} += plane / p.planes * p.batch_stride;
{% endfor %}

{% for k in range(row_taps or 1) %}
  var held{{ k }}: Lanes;
{% if slides %}
  var held_row{{ k }} = 0xffffffffu;
{% endif %}
{% endfor %}
  for (; row < end_row; row += p.row_step) {
{% if row_taps > 1 %}
{% for k in range(row_taps) %}
{% if k is even %}
    let pair{{ k // 2 }} = load_row_pairs(row * {{ (row_taps + 1) // 2 }}u + {{ k // 2 }}u);
{% endif %}
    let tap{{ k }} = pair{{ k // 2 }}.{{ "xy" if k is even else "zw" }};
{% endfor %}
{% else %}
    let tap0 = {{ entry("row", row_taps, 0, "row") }};
{% endif %}
{% for k in range(row_taps or 1) %}
{% if slides %}
    // When rows are stretched, the last output row has already read most of what this one needs.
    if tap{{ k }}{{ offset }} != held_row{{ k }} {
      held_row{{ k }} = tap{{ k }}{{ offset }};
{% if not loop.last %}
      if held_row{{ k }} == held_row{{ k + 1 }} { held{{ k }} = held{{ k + 1 }}; } else { held{{ k }} = source_row(held_row{{ k }}); }
{% else %}
      held{{ k }} = source_row(held_row{{ k }});
{% endif %}
    }
{% else %}
    held{{ k }} = source_row(tap{{ k }}{{ offset }});
{% endif %}
{% endfor %}
{% for l in range(lane_count) %}
{% if copies %}
    let sum{{ l }} = held0[{{ l }}];
{% elif row_taps > 1 %}
    let sum{{ l }} = {% for k in range(row_taps) %}add_tap({% endfor %}Sum(){% for k in range(row_taps) %}, tap{{ k }}.y, held{{ k }}[{{ l }}], true){% endfor %};
{% else %}
    let sum{{ l }} = held0[{{ l }}];
{% endif %}
{% endfor %}
{% if seams %}
{% for l in range(lane_count) %}
    if first + {{ l }}u < p.width { put_y(start + first + {{ l }}u, {{ result % l }}); }
{% endfor %}
{% else %}
    store_y(start / {{ lane_count }}u + place, {{ pack.halves(y, "sum%d") if y.dtype == "float16" else pack.unit(y, result) }});
{% endif %}
    start += p.row_step * p.width;
  }
}

{% import "lanes.wgsl" as pack %}
{% set copies = arithmetic == "bits" %}
{% set lane_count = words * y.per_word %}
{% set units = 1 if x.lanes > 1 else lane_count %}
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
var<private> columns: array<{{ entry_type }}, {{ units * (column_taps or 1) }}>;

// This invocation's columns of the source row at `row`, resampled over planes and columns.
fn source_row(row: u32) -> Lanes {
  var lanes: Lanes;
{% for q in range(plane_taps or 1) %}
{% for u in range(units) %}
  {
{% for k in range(column_taps or 1) %}
    let column{{ k }} = columns[{{ u * (column_taps or 1) + k }}]{{ offset }};
{% if fills %}
    let outside = ((planes[0] | row | column0) & OUTSIDE) != 0u;
{% endif %}
    let at{{ k }} = (planes[{{ q }}]{{ offset }} + row + column{{ k }}){{ " & ~OUTSIDE" if fills }};
    let tap{{ k }} = {{ "load_x(at%d / %du)" % (k, x.lanes) if x.lanes > 1 else "bits_x(at%d)" % k }};
{% endfor %}
{% for l in (range(lane_count) if x.lanes > 1 else [u]) %}
{% set tap = "lane_x(tap%%d, %du)" % l if x.lanes > 1 else "tap%d" %}
{% if copies %}
    lanes[{{ l }}] = {{ "select(%s, p.fill%d, outside)" % (tap % 0, l % 2) if fills else tap % 0 }};
{% else %}
{% if column_taps > 1 %}
    var across{{ l }} = Sum();
{% for k in range(column_taps) %}
    across{{ l }} = add_tap(across{{ l }}, columns[{{ u * column_taps + k }}].y, widen({{ tap % k }}));
{% endfor %}
{% else %}
    let across{{ l }} = widen({{ tap % 0 }});
{% endif %}
    lanes[{{ l }}] = {{ "add_tap(lanes[%d], planes[%d].y, across%d)" % (l, q, l) if plane_taps > 1 else "across%d" % l }};
{% endif %}
{% endfor %}
  }
{% endfor %}
{% endfor %}
  return lanes;
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let place = thread % p.threads_per_row;
  let strip = thread / p.threads_per_row % p.strips;
  let plane = thread / p.threads_per_row / p.strips;
  var row = strip / p.row_step * p.row_step * p.strip_rows + strip % p.row_step;
  let end_row = min(row + p.row_step * p.strip_rows, p.rows);
  var start = (plane * p.rows + row) * p.width;

{% if aligned %}
{% for w in range(words) %}
  let first{{ w }} = (place * {{ words }}u + {{ w }}u) * {{ y.per_word }}u;
{% endfor %}
{% else %}
  // Rows begin inside a word, but `row_step` keeps that position the same down a strip. The words of an
  // invocation are spread out, so that each store is coalesced.
  let shift = start % {{ y.per_word }}u;
{% for w in range(words) %}
  let first{{ w }} = (place + {{ w }}u * p.threads_per_row) * {{ y.per_word }}u - shift;
  let mask{{ w }} = {% for k in range(y.per_word) %}{{ " | " if k }}select(0u, {{ "0x%xu" % ((256 ** y.itemsize - 1) * 256 ** (y.itemsize * k)) }}, first{{ w }} + {{ k }}u < p.width){% endfor %};
{% endfor %}
{% endif %}
{% for u in range(units) %}
  {
    let column = min(first{{ u // y.per_word }} + {{ u % y.per_word }}u, p.width - 1u);
{% for k in range(column_taps or 1) %}
    columns[{{ u * (column_taps or 1) + k }}] = {{ entry("column", column_taps, k, "(column / p.inner)" if has_inner else "column") }};
{% if has_inner %}
    columns[{{ u * (column_taps or 1) + k }}]{{ offset }} += column % p.inner;
{% endif %}
{% endfor %}
  }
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
{% for k in range(row_taps or 1) %}
    let tap{{ k }} = {{ entry("row", row_taps, k, "row") }};
{% endfor %}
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
    let out{{ l }} = held0[{{ l }}];
{% elif row_taps > 1 %}
    let out{{ l }} = narrow({% for k in range(row_taps) %}add_tap({% endfor %}Sum(){% for k in range(row_taps) %}, tap{{ k }}.y, held{{ k }}[{{ l }}]){% endfor %});
{% else %}
    let out{{ l }} = narrow(held0[{{ l }}]);
{% endif %}
{% endfor %}
{% if aligned %}
    store_y(start / {{ lane_count }}u + place, {{ pack.unit(y, "out%d") }});
{% else %}
{% for w in range(words) %}
    let at{{ w }} = (start + first{{ w }}) / {{ y.per_word }}u;
    let word{{ w }} = {{ pack.word(y, "out%d", w * y.per_word) }};
    if mask{{ w }} == 0xffffffffu { store_y(at{{ w }}, word{{ w }}); }
{% if y.per_word > 1 %}
    else if mask{{ w }} != 0u { merge_y(at{{ w }}, word{{ w }}, mask{{ w }}); }
{% endif %}
{% endfor %}
{% endif %}
    start += p.row_step * p.width;
  }
}

{# Part of sample.wgsl. #}
// Word n of a group's entry in the table.
fn table_word(entry: u32, groups: u32, n: u32) -> u32 { return load_table(entry + n / 4u * groups)[n % 4u]; }

{# Moves `at` and `factor` to this tap's input on one level. `output` says which of the group's outputs is meant,
   and `inner_taps` is the product of the taps of the levels within. #}
{% macro step_into(level, output, stride, inner_taps) %}
{% set pattern = patterns[level] %}
    {
      let k = tap / {{ inner_taps }}u % {{ pattern.taps }}u;
      // Which of the group's loads this is: k, plus the output's first.
      let n = k
{% for later in range(1, pattern.size) %}
        + select(0u, {{ pattern.firsts[later] - pattern.firsts[later - 1] }}u, {{ output }} >= {{ later }}u)
{% endfor %}
      ;
{% if pattern.has_table %}
      let window = table_word(p.{{ level }}_table + {{ level }}_group, p.{{ level }}_groups, n / {{ pattern.span }}u);
{% else %}
      let window = {{ level }}[0].x;
{% endif %}
      at += window + n % {{ pattern.span }}u * {{ stride }};
{% if pattern.taps > 1 %}
      let weight_at = {{ pattern.windows }}u + {{ output }} * {{ pattern.taps }}u + k;
      factor *= bitcast<f32>(table_word(p.{{ level }}_table + {{ level }}_group, p.{{ level }}_groups, weight_at));
{% endif %}
    }
{%- endmacro %}
{% set last_lane = y.lanes - 1 %}
// Row r of the block without the taps of weight zero, so that an infinity there has no effect.
// It is rarely needed, so it reads the table again and loops, which costs the usual path no registers.
fn careful_sums(r: u32) -> Lanes {
  const TAPS = {{ planes.taps * rows.taps * columns.taps }}u;
  var sums = Lanes();
  for (var tap = 0u; tap < {{ y.lanes }}u * TAPS; tap++) {
    if tap % TAPS == 0u {
      // Each lane is summed in the last place and then moves forward, so that `sums` has only constant indices.
      sums = Lanes(
{% for lane in range(1, y.lanes) %}
        sums[{{ lane }}],
{% endfor %}
        0.0,
      );
    }
    let lane = tap / TAPS;
    var at = batch_start{% if is_vector %} + lane{% endif %};
    var factor = 1.0;
{{ step_into("plane", output="0u", stride="p.plane_stride", inner_taps=rows.taps * columns.taps) }}
{{ step_into("row", output="r", stride="p.row_stride", inner_taps=columns.taps) }}
{{ step_into("column", output="0u" if is_vector else "lane", stride="1u", inner_taps=1) }}
{% if is_vector %}
    let value = widen(lane_x(load_x(at / {{ x.lanes }}u), at % {{ x.lanes }}u));
{% elif x.unit == "f16" %}
    let value = widen(load_x(at));
{% else %}
    let value = widen(bits_x(at));
{% endif %}
    if factor != 0.0 { sums[{{ last_lane }}] = fma(factor, value, sums[{{ last_lane }}]); }
  }
  return sums;
}


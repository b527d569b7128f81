{# Part of sample.wgsl. #}
{% macro looked_up(level, n) %}table_word(p.{{ level }}_table + {{ level }}_group, p.{{ level }}_groups, {{ n }}){% endmacro %}
fn table_word(entry: u32, groups: u32, n: u32) -> u32 { return load_table(entry + n / 4u * groups)[n % 4u]; }

// Row r of the block without the taps of weight zero, where an infinity has no effect.
// It is rarely needed, so it comes from the table and in a loop, which costs the usual path no registers.
fn careful_sums(r: u32) -> Lanes {
  const TAPS = {{ planes.taps * rows.taps * columns.taps }}u;
  var sums = Lanes();
  for (var tap = 0u; tap < {{ y.lanes }}u * TAPS; tap++) {
    if tap % TAPS == 0u { sums = Lanes({% for l in lanes[1:] %}sums[{{ l }}], {% endfor %}0.0); }
    let lane = tap / TAPS;
    var at = batch_start{{ " + lane" if is_vector }};
    var factor = 1.0;
{% for level, output, stride, inner_taps in [
    ("plane", "0u", "p.plane_stride", rows.taps * columns.taps),
    ("row", "r", "p.row_stride", columns.taps),
    ("column", "0u" if is_vector else "lane", "1u", 1),
] %}
{% set pattern = patterns[level] %}
    {
      let k = tap / {{ inner_taps }}u % {{ pattern.taps }}u;
      let n = k{% for first in pattern.firsts[1:] %} + select(0u, {{ first - pattern.firsts[loop.index0] }}u, {{ output }} >= {{ loop.index }}u){% endfor %};
      at += {{ looked_up(level, "n / %du" % pattern.span) if pattern.has_table else level ~ "[0].x" }} + n % {{ pattern.span }}u * {{ stride }};
{% if pattern.taps > 1 %}
      factor *= bitcast<f32>({{ looked_up(level, "%du + %s * %du + k" % (pattern.windows, output, pattern.taps)) }});
{% endif %}
    }
{% endfor %}
    let value = widen({{ "lane_x(load_x(at / %du), at %% %du)" % (x.lanes, x.lanes) if is_vector else "load_x(at)" if x.unit == "f16" else "bits_x(at)" }});
    if factor != 0.0 { sums[{{ y.lanes - 1 }}] = fma(factor, value, sums[{{ y.lanes - 1 }}]); }
  }
  return sums;
}

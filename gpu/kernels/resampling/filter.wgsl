{# Planned by filter.py. `quads` says in which direction four elements are loaded together, if they are. #}
{% from "lanes.wgsl" import load_neighbours, packed_unit %}
{% set sums = range(sum_count) %}
// Filters one axis with any number of taps, from [outer, length, inner] to [outer, resized, inner].
{% if quads == "across" %}
// The four sums of an invocation are neighbours on the inner axis, loaded together for each tap.
{% elif quads == "along" %}
// One load holds four taps. The sums of an invocation are neighbours on the outer axis, and share their weights.
{% endif %}
{% include "weighted_sum.wgsl" %}

{% if quads %}
// The bits of four neighbouring elements.
fn quad(at: u32) -> array<{{ x.bits }}, 4> {
{% if x.lanes == 4 %}
  let unit = load_x(at / 4u);
  return array(lane_x(unit, 0u), lane_x(unit, 1u), lane_x(unit, 2u), lane_x(unit, 3u));
{% else %}
{{ load_neighbours(x, "at", 4, "element") }}
  return array(element0, element1, element2, element3);
{% endif %}
}

{% endif %}
{# The element that sum n weighs at tap k of the loop's group g. #}
{% macro element(g, k, n) %}
{% if quads == "along" %}
loaded{{ g }}_{{ n }}[{{ k }}]
{%- elif quads == "across" %}
loaded{{ g }}_{{ k }}[{{ n }}]
{%- else %}
loaded{{ g }}_{{ k }}
{%- endif %}
{% endmacro %}
fn run(index: u32, local: u32) {
  if index >= p.threads { return; }
{% if quads == "across" %}
  let thread = index;
{% else %}
  // Go backwards, because what the previous pass wrote last is still in the cache.
  let thread = p.threads - 1u - index;
{% endif %}
  // The first sum is output [outer, j, i].
{% if quads == "along" %}
  let j = thread % p.resized;
  let outer = thread / p.resized * {{ sum_count }}u;
  let i = 0u;
{% else %}
  // A workgroup covers several outputs of a narrow tile, so that their overlapping windows share the cache.
  let line = thread / p.tile;
  let j = line % p.resized;
  let outer = line / p.resized / p.tiles;
  let i = (line / p.resized % p.tiles * p.tile + thread % p.tile){% if quads == "across" %} * 4u{% endif %};
  if i >= p.inner { return; }
{% endif %}
  let at = (outer * p.length + get_firsts(j)) * p.inner + i;
{% for n in sums %}
  var sum{{ n }} = Sum();
{% endfor %}
  // A group is four taps. Taps of weight zero fill the last group.
  // A float sum leaves them out, so that an infinity there has no effect.
  for (var group = 0u; group < p.groups; group += {{ unroll }}u) {
{% for g in range(unroll) %}
{% for word in range(weight_words) %}
    let words{{ g }}_{{ word }} = load_weights(((group + {{ g }}u) * {{ weight_words }}u + {{ word }}u) * p.resized + j);
{% endfor %}
{% if quads == "along" %}
{% for n in sums %}
    let loaded{{ g }}_{{ n }} = quad(at + {{ n }}u * p.length + (group + {{ g }}u) * 4u);
{% endfor %}
{% else %}
{% set load = "quad" if quads == "across" else "bits_x" %}
{% for k in range(4) %}
    let loaded{{ g }}_{{ k }} = {{ load }}(at + min(group * 4u + {{ 4 * g + k }}u, p.last_tap) * p.inner);
{% endfor %}
{% endif %}
{% endfor %}
{% for g in range(unroll) %}
{% for k in range(4) %}
{% set tap = 4 * g + k %}
    let weight{{ tap }} = Weight(
{% for word in range(weight_words) %}
      words{{ g }}_{{ word }}[{{ k }}],
{% endfor %}
    );
{% for n in sums %}
{% if arithmetic == "float" %}
    sum{{ n }} = select(sum{{ n }}, add_tap(sum{{ n }}, weight{{ tap }}, widen({{ element(g, k, n) }})), weight{{ tap }} != 0u);
{% else %}
    sum{{ n }} = add_tap(sum{{ n }}, weight{{ tap }}, widen({{ element(g, k, n) }}));
{% endif %}
{% endfor %}
{% endfor %}
{% endfor %}
  }
  let place = (outer * p.resized + j) * p.inner + i;
{% if y.lanes == 4 %}
  store_y(place / 4u, {{ packed_unit(y, "narrow(sum%d)") }});
{% else %}
  put_y(place, narrow(sum0));
{% for n in range(1, sum_count) %}
{% if quads == "along" %}
  if outer + {{ n }}u < p.outer { put_y(place + {{ n }}u * p.resized, narrow(sum{{ n }})); }
{% else %}
  if i + {{ n }}u < p.inner { put_y(place + {{ n }}u, narrow(sum{{ n }})); }
{% endif %}
{% endfor %}
{% endif %}
}

{% import "lanes.wgsl" as pack %}
{% set lanes = 4 if vectors == "across" else 1 %}
// Filters one axis with any number of taps, from [outer, length, inner] to [outer, resized, inner].
{% if vectors == "across" %}
// The four sums of an invocation are neighbours on the inner axis, loaded as one vector for each tap.
{% elif vectors == "along" %}
// One load holds four taps.
{% endif %}
{% include "weighted_sum.wgsl" %}

fn run(index: u32, local: u32) {
  if index >= p.threads { return; }
{% if vectors != "across" %}
  // What the pass before wrote last is still in the cache.
  let thread = p.threads - 1u - index;
{% else %}
  let thread = index;
{% endif %}
  // A workgroup covers several outputs of a narrow tile, so that their overlapping windows share the cache.
  let line = thread / p.tile;
  let j = line % p.resized;
  let outer = line / p.resized / p.tiles;
  let i = (line / p.resized % p.tiles * p.tile + thread % p.tile){{ " * 4u" if vectors == "across" }};
  if i >= p.inner { return; }
  let base = outer * p.length * p.inner + i;
  let first = get_firsts(j);
{% for l in range(lanes) %}
  var sum{{ l }} = Sum();
{% endfor %}
  for (var group = 0u; group < p.groups; group += {{ unroll }}u) {
{% for g in range(unroll) %}
{% if arithmetic == "fixed" %}
    let slot{{ g }} = ((group + {{ g }}u) * p.resized + j) * 4u;
    let weights{{ g }} = array({% for k in range(4) %}get_weights(slot{{ g }} + {{ k }}u), {% endfor %});
{% else %}
    let weights{{ g }} = load_weights((group + {{ g }}u) * p.resized + j);
{% endif %}
{% if vectors == "along" %}
    let loaded{{ g }} = load_x((base + min(first + min((group + {{ g }}u) * 4u, p.last_tap + 3u), p.length - 1u)) / 4u);
{% else %}
{% for k in range(4 * g, 4 * g + 4) %}
    let at{{ k }} = base + min(first + min(group * 4u + {{ k }}u, p.last_tap), p.length - 1u) * p.inner;
    let loaded{{ k }} = {{ "load_x(at%d / 4u)" % k if vectors else "bits_x(at%d)" % k }};
{% endfor %}
{% endif %}
{% endfor %}
{% for k in range(4 * unroll) %}
{% for l in range(lanes) %}
{% set bits = {"along": "lane_x(loaded%d, %du)" % (k // 4, k % 4), "across": "lane_x(loaded%d, %du)" % (k, l)}.get(vectors, "loaded%d" % k) %}
    sum{{ l }} = add_tap(sum{{ l }}, weights{{ k // 4 }}[{{ k % 4 }}], widen({{ bits }}), true);
{% endfor %}
{% endfor %}
  }
  let at = (outer * p.resized + j) * p.inner + i;
{% if vectors == "across" %}
  store_y(at / 4u, {{ pack.unit(y, "narrow(sum%d)") }});
{% else %}
  put_y(at, narrow(sum0));
{% endif %}
}

{% import "lanes.wgsl" as pack %}
{% set lanes = 4 if vectors == "across" else 1 %}
// Filters one axis with any number of taps, from [outer, length, inner] to [outer, resized, inner].
{% include "weighted_sum.wgsl" %}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  // A workgroup covers several outputs of a narrow tile, so that their overlapping windows share the cache.
  let line = thread / p.tile;
  let j = line % p.resized;
  let outer = line / p.resized / p.tiles;
  let i = (line / p.resized % p.tiles * p.tile + thread % p.tile) * {{ lanes }}u;
  if i >= p.inner { return; }
  let base = outer * p.length * p.inner + i;
  let first = get_firsts(j);
{% for l in range(lanes) %}
  var sum{{ l }} = Sum();
{% endfor %}
  for (var group = 0u; group < p.groups; group++) {
{% if arithmetic == "fixed" %}
    let slot = (group * p.resized + j) * 4u;
    let weight = array(get_weights(slot), get_weights(slot + 1u), get_weights(slot + 2u), get_weights(slot + 3u));
{% else %}
    let weight = load_weights(group * p.resized + j);
{% endif %}
{% if vectors == "along" %}
    let four = load_x((base + min(first + group * 4u, p.length - 1u)) / 4u);
{% for k in range(4) %}
    sum0 = add_tap(sum0, weight[{{ k }}], widen(lane_x(four, {{ k }}u)));
{% endfor %}
{% else %}
{% for k in range(4) %}
    let at{{ k }} = base + min(first + min(group * 4u + {{ k }}u, p.last_tap), p.length - 1u) * p.inner;
    let tap{{ k }} = {{ "load_x(at%d / 4u)" % k if lanes > 1 else "bits_x(at%d)" % k }};
{% for l in range(lanes) %}
    sum{{ l }} = add_tap(sum{{ l }}, weight[{{ k }}], widen({{ "lane_x(tap%d, %du)" % (k, l) if lanes > 1 else "tap%d" % k }}));
{% endfor %}
{% endfor %}
{% endif %}
  }
  let at = (outer * p.resized + j) * p.inner + i;
{% if lanes > 1 %}
  store_y(at / 4u, {{ pack.unit(y, "narrow(sum%d)") }});
{% else %}
  put_y(at, narrow(sum0));
{% endif %}
}

{% import "lanes.wgsl" as pack %}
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
{% endif %}
{{ pack.run(x, "at", 4, "element%d") if x.lanes == 1 }}
  return array({% for k in range(4) %}{{ "lane_x(unit, %du)" % k if x.lanes == 4 else "element%d" % k }}, {% endfor %});
}

{% endif %}
fn run(index: u32, local: u32) {
  if index >= p.threads { return; }
{% if quads != "across" %}
  // What the pass before wrote last is still in the cache.
  let thread = p.threads - 1u - index;
{% else %}
  let thread = index;
{% endif %}
{% if quads == "along" %}
  let j = thread % p.resized;
  let outer = thread / p.resized * {{ sum_count }}u;
  let i = 0u;
{% else %}
  // A workgroup covers several outputs of a narrow tile, so that their overlapping windows share the cache.
  let line = thread / p.tile;
  let j = line % p.resized;
  let outer = line / p.resized / p.tiles;
  let i = (line / p.resized % p.tiles * p.tile + thread % p.tile){{ " * 4u" if quads == "across" }};
  if i >= p.inner { return; }
{% endif %}
  // Taps of weight zero fill the last group. A float sum leaves them out, so that an infinity there has no effect.
  let at = (outer * p.length + get_firsts(j)) * p.inner + i;
{% for l in sums %}
  var sum{{ l }} = Sum();
{% endfor %}
  for (var group = 0u; group < p.groups; group += {{ unroll }}u) {
{% for g in range(unroll) %}
{% for w in range(weight_words) %}
    let words{{ g }}_{{ w }} = load_weights(((group + {{ g }}u) * {{ weight_words }}u + {{ w }}u) * p.resized + j);
{% endfor %}
{% if quads == "along" %}
{% for l in sums %}
    let loaded{{ g }}_{{ l }} = quad(at + {{ l }}u * p.length + (group + {{ g }}u) * 4u);
{% endfor %}
{% else %}
{% for k in range(4) %}
    let loaded{{ g }}_{{ k }} = {{ "quad" if quads else "bits_x" }}(at + min(group * 4u + {{ 4 * g + k }}u, p.last_tap) * p.inner);
{% endfor %}
{% endif %}
{% endfor %}
{% for g in range(unroll) %}
{% for k in range(4) %}
{% set weight = "weight%d" % (4 * g + k) %}
    let {{ weight }} = Weight({% for w in range(weight_words) %}{{ ", " if w }}words{{ g }}_{{ w }}[{{ k }}]{% endfor %});
{% for l in sums %}
{% set bits = {"along": "loaded%d_%d[%d]" % (g, l, k), "across": "loaded%d_%d[%d]" % (g, k, l)}.get(quads, "loaded%d_%d" % (g, k)) %}
{% set added = "add_tap(sum%d, %s, widen(%s))" % (l, weight, bits) %}
    sum{{ l }} = {{ "select(sum%d, %s, %s != 0u)" % (l, added, weight) if arithmetic == "float" else added }};
{% endfor %}
{% endfor %}
{% endfor %}
  }
  let place = (outer * p.resized + j) * p.inner + i;
{% if y.lanes == 4 %}
  store_y(place / 4u, {{ pack.unit(y, "narrow(sum%d)") }});
{% else %}
  put_y(place, narrow(sum0));
{% for l in sums[1:] %}
  if {{ "outer + %du < p.outer" % l if quads == "along" else "i + %du < p.inner" % l }} { put_y(place + {{ l }}u{{ " * p.resized" if quads == "along" }}, narrow(sum{{ l }})); }
{% endfor %}
{% endif %}
}

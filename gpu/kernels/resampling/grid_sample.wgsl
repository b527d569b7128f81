// One point of {{ together }} channels for each invocation.
fn locate(normalised: f32, length: u32) -> f32 {
  let size = f32(length);
  let shifted = clamp(normalised, -0x1p40f, 0x1p40f) + 1.0;
  let at = clamp({{ "shifted * 0.5 * (size - 1.0)" if aligns_corners else "(shifted * size - 1.0) * 0.5" }}, -0x1p30f, 0x1p30f);
{% if clamps_locations %}
{% set margin = 0.0 if aligns_corners else 0.5 %}
  return select(at, clamp(at, 0.0, size - 1.0), at < -{{ margin }} || at > size - 1.0 + {{ margin }});
{% else %}
  return at;
{% endif %}
}

// A tap in the zeros has no weight.
struct Tap { position: u32, weight: f32 }

fn tap(at: f32, length: u32, k: u32) -> Tap {
{% if width == 1 %}
  let position = i32(round(at));
  let weight = 1.0;
{% else %}
  let position = i32(floor(at)) + i32(k) - {{ width // 2 - 1 }};
  let d = abs(at - floor(at) - (f32(k) - {{ width // 2 - 1 }}.0));
{% if width == 2 %}
  let weight = select(1.0 - d, at - floor(at), k == 1u);
{% else %}
  let weight = (d - 1.0) * select((1.25 * d - 1.0) * d - 1.0, -0.75 * (d - 2.0) * (d - 2.0), k == 0u || k == 3u);
{% endif %}
{% endif %}
{% if padding == "reflection" %}
{% set repeated = 0 if aligns_corners else 1 %}
  let period = max(2u * (length - {{ 1 - repeated }}u), 1u);
  let turned = u32(max(position, -position - {{ repeated }})) % period;
  return Tap(min(min(turned, period - {{ repeated }}u - turned), length - 1u), weight);
{% else %}
  let inside = clamp(position, 0, i32(length) - 1);
  return Tap(u32(inside), {{ "select(0.0, weight, inside == position)" if padding == "zeros" else "weight" }});
{% endif %}
}

fn along(outer: Tap, length: u32, inner: Tap) -> Tap {
  return Tap(outer.position * length + inner.position, outer.weight * inner.weight);
}

{% set looped = [rank - 2, 0] | max %}
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let point = thread % p.points;
  let band = thread / p.points;
  let image = band / p.bands;
  let channel = band % p.bands * {{ together }}u;
{% for axis in range(rank) %}
  let at{{ axis }} = locate(get_grid((image * p.points + point) * {{ rank }}u + {{ rank - 1 - axis }}u), p.length{{ axis }});
{% endfor %}
{% for n in range(together) %}
  let plane{{ n }} = image * p.channels + min(channel + {{ n }}u, p.channels - 1u);
  var sum{{ n }} = {{ x.bits if width == 1 else "f32" }}();
{% endfor %}
  // The last two axes are unrolled.
  for (var corner = 0u; corner < {{ width ** looped }}u; corner++) {
    var outer = Tap(0u, 1.0);
{% for axis in range(looped) %}
    outer = along(outer, p.length{{ axis }}, tap(at{{ axis }}, p.length{{ axis }}, corner / {{ width ** axis }}u % {{ width }}u));
{% endfor %}
{% for k in range(width ** (rank - looped)) %}
    {
      var each = outer;
{% for axis in range(looped, rank) %}
      each = along(each, p.length{{ axis }}, tap(at{{ axis }}, p.length{{ axis }}, {{ k // width ** (rank - 1 - axis) % width }}u));
{% endfor %}
      // A weight of zero must not meet an infinity.
      let counts = each.weight != 0.0;
{% for n in range(together) %}
{% if width == 1 %}
      sum{{ n }} = select(sum{{ n }}, bits_x(plane{{ n }} * p.area + each.position), counts);
{% else %}
      sum{{ n }} += select(0.0, f32(get_x(plane{{ n }} * p.area + each.position)), counts) * each.weight;
{% endif %}
{% endfor %}
    }
{% endfor %}
  }
{% for n in range(together) %}
  if channel + {{ n }}u < p.channels { {{ "put_y" if width == 1 else "set_y" }}(plane{{ n }} * p.points + point, {{ "whole(sum%d)" % n if ends and width > 1 else "sum%d" % n }}); }
{% endfor %}
}
{% if ends and width > 1 %}

fn whole(sum: f32) -> {{ y.number }} {
  // The largest 32-bit integers are not floats.
  let kept = clamp({{ "round(sum)" if rounds else "sum" }}, {{ ends[0] }}.0, {{ ends[1] - ends[1] // 2 ** 24 }}.0);
  return select({{ y.number }}(kept), {{ y.number }}({{ ends[1] }}), sum >= {{ ends[1] }}.0);
}
{% endif %}

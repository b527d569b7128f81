{# `width` is the number of taps on each axis: 1 for nearest, 2 for linear and 4 for cubic. #}
// Each invocation samples one point in {{ together }} channels.

// From a coordinate in [-1, 1] to one that counts elements. The clamps keep it finite, and within an i32.
fn locate(normalised: f32, length: u32) -> f32 {
  let size = f32(length);
  let shifted = clamp(normalised, -0x1p40f, 0x1p40f) + 1.0;
{% if aligns_corners %}
  let at = clamp(shifted * 0.5 * (size - 1.0), -0x1p30f, 0x1p30f);
{% else %}
  let at = clamp((shifted * size - 1.0) * 0.5, -0x1p30f, 0x1p30f);
{% endif %}
{% if clamps_locations %}
{% set margin = 0.0 if aligns_corners else 0.5 %}
  return select(at, clamp(at, 0.0, size - 1.0), at < -{{ margin }} || at > size - 1.0 + {{ margin }});
{% else %}
  return at;
{% endif %}
}

// The position is always inside the input. A tap that fell into zero padding has a weight of zero.
struct Tap { position: u32, weight: f32 }

// The k-th tap on one axis.
fn tap(at: f32, length: u32, k: u32) -> Tap {
{% if width == 1 %}
  let position = i32(round(at));
  let weight = 1.0;
{% else %}
{% set taps_before = width // 2 - 1 %}
  let position = i32(floor(at)) + i32(k) - {{ taps_before }};
  let gap = abs(at - floor(at) - (f32(k) - {{ taps_before }}.0));
{% if width == 2 %}
  let weight = select(1.0 - gap, at - floor(at), k == 1u);
{% else %}
  // The cubic convolution kernel with a = -0.75. Its piece for the near taps and that for the far ones share a factor.
  let weight = (gap - 1.0) * select((1.25 * gap - 1.0) * gap - 1.0, -0.75 * (gap - 2.0) * (gap - 2.0), k == 0u || k == 3u);
{% endif %}
{% endif %}
{% if padding == "reflection" %}
{# Unless the corners are aligned, the mirror lies beyond the edge element, which therefore appears twice. #}
{% set repeated = 0 if aligns_corners else 1 %}
  let period = max(2u * (length - {{ 1 - repeated }}u), 1u);
  let phase = u32(max(position, -position - {{ repeated }})) % period;
  return Tap(min(min(phase, period - {{ repeated }}u - phase), length - 1u), weight);
{% else %}
  let inside = clamp(position, 0, i32(length) - 1);
{% if padding == "zeros" %}
  return Tap(u32(inside), select(0.0, weight, inside == position));
{% else %}
  return Tap(u32(inside), weight);
{% endif %}
{% endif %}
}

// Extends a tap on the outer axes by one more axis.
fn along(outer: Tap, length: u32, inner: Tap) -> Tap {
  return Tap(outer.position * length + inner.position, outer.weight * inner.weight);
}

{% set looped_axes = [rank - 2, 0] | max %}
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let point = thread % p.points;
  let band = thread / p.points;
  let image = band / p.bands;
  let channel = band % p.bands * {{ together }}u;
  // The grid lists a point's coordinates from the last axis to the first.
{% for axis in range(rank) %}
  let at{{ axis }} = locate(get_grid((image * p.points + point) * {{ rank }}u + {{ rank - 1 - axis }}u), p.length{{ axis }});
{% endfor %}
{% for n in range(together) %}
  let plane{{ n }} = image * p.channels + min(channel + {{ n }}u, p.channels - 1u);
  var sum{{ n }} = {{ x.bits if width == 1 else "f32" }}();
{% endfor %}
  // The last two axes are unrolled, and this loop covers any others.
  for (var corner = 0u; corner < {{ width ** looped_axes }}u; corner++) {
    var outer = Tap(0u, 1.0);
{% for axis in range(looped_axes) %}
    outer = along(outer, p.length{{ axis }}, tap(at{{ axis }}, p.length{{ axis }}, corner / {{ width ** axis }}u % {{ width }}u));
{% endfor %}
{% for inner_corner in range(width ** (rank - looped_axes)) %}
    {
      var each = outer;
{% for axis in range(looped_axes, rank) %}
{% set k = inner_corner // width ** (rank - 1 - axis) % width %}
      each = along(each, p.length{{ axis }}, tap(at{{ axis }}, p.length{{ axis }}, {{ k }}u));
{% endfor %}
      // A weight of zero must not be multiplied by an infinity.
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
  if channel + {{ n }}u < p.channels {
{% if width == 1 %}
    put_y(plane{{ n }} * p.points + point, sum{{ n }});
{% elif integer_range %}
    set_y(plane{{ n }} * p.points + point, to_integer(sum{{ n }}));
{% else %}
    set_y(plane{{ n }} * p.points + point, sum{{ n }});
{% endif %}
  }
{% endfor %}
}
{% if integer_range and width > 1 %}
{% set lowest, highest = integer_range %}
{# A float32 has 24 significant bits, so the largest 32-bit integers are not floats. #}
{% set highest_float = highest - highest // 2 ** 24 %}

// Saturates at the ends of the dtype's range.
fn to_integer(sum: f32) -> {{ y.number }} {
  let kept = clamp({{ "round(sum)" if rounds else "sum" }}, {{ lowest }}.0, {{ highest_float }}.0);
  return select({{ y.number }}(kept), {{ y.number }}({{ highest }}), sum >= {{ highest }}.0);
}
{% endif %}

{# Planned by deform_conv.py. y has the axes [image, channel, tap, window]. #}
// An invocation interpolates one tap of one window, for a run of the channels that share its offsets.
const FAR_OUTSIDE = 0x1p30f;

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let point = thread % p.points;
  let tap = thread / p.points % p.taps;
  let first_member = thread / p.points / p.taps % p.runs * {{ channels_at_once }}u;
  // Images and offset groups, counted together.
  let group = thread / p.points / p.taps / p.runs;

  // On each axis, the two positions around the sample, and their weights. A position before the start wraps around.
  var windows_left = point;
  var taps_left = tap;
  var is_lost = false;
{% for axis in range(rank - 1, -1, -1) %}
  let origin{{ axis }} = windows_left % p.windows{{ axis }} * p.stride{{ axis }} + taps_left % p.kernel{{ axis }} * p.dilation{{ axis }} - p.before{{ axis }};
  windows_left /= p.windows{{ axis }};
  taps_left /= p.kernel{{ axis }};
  let given{{ axis }} = get_offset(((group * p.taps + tap) * {{ rank }}u + {{ axis }}u) * p.points + point);
  is_lost |= float_is_nan(given{{ axis }});
  let shift{{ axis }} = clamp(select(FAR_OUTSIDE, given{{ axis }}, float_is_finite(given{{ axis }})), -FAR_OUTSIDE, FAR_OUTSIDE);
  let whole{{ axis }} = floor(shift{{ axis }});
  let at{{ axis }} = origin{{ axis }} + bitcast<u32>(i32(whole{{ axis }})) + vec2(0u, 1u);
  let weights{{ axis }} = vec2(whole{{ axis }} + 1.0 - shift{{ axis }}, shift{{ axis }} - whole{{ axis }});
{% endfor %}
{% for corner in range(2 ** rank) %}
  var place{{ corner }} = 0u;
  var weight{{ corner }} = 1.0;
{% for axis in range(rank) %}
{% set side = corner // 2 ** axis % 2 %}
  place{{ corner }} = place{{ corner }} * p.length{{ axis }} + min(at{{ axis }}[{{ side }}], p.length{{ axis }} - 1u);
  weight{{ corner }} *= select(0.0, weights{{ axis }}[{{ side }}], at{{ axis }}[{{ side }}] < p.length{{ axis }});
{% endfor %}
{% endfor %}
{% if mask is defined %}
  let gain = get_mask((group * p.taps + tap) * p.points + point);
{% else %}
  let gain = 1.0;
{% endif %}

  for (var member = first_member; member < min(first_member + {{ channels_at_once }}u, p.members); member++) {
    let channel = group * p.members + member;
    var sample = 0.0;
{% for corner in range(2 ** rank) %}
    sample += select(0.0, weight{{ corner }} * get_x(channel * p.plane + place{{ corner }}), weight{{ corner }} > 0.0);
{% endfor %}
    set_y((channel * p.taps + tap) * p.points + point, select(sample * gain, nan(), is_lost));
  }
}

{% include "floats.wgsl" %}

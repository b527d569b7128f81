{# Planned by linear_attention.py. #}
// Fills one part of each token's record in float32. An invocation takes one head, and pads it with zeros.
{% include "floats.wgsl" %}

{% include "functions.wgsl" %}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let token = thread / p.heads;
  let head = thread % p.heads;
  let source = token * p.source_pitch + p.source_start + head * p.width;
  var factor = 1.0;
{% if normalises %}
  var squares = 0.0;
  for (var i = 0u; i < p.width; i++) { squares += get_x(source + i) * get_x(source + i); }
  factor = inverseSqrt(squares + p.epsilon);
{% endif %}
  for (var i = 0u; i < p.padded; i++) {
    let element = min(i, p.width - 1u);
    var a = get_x(source + element) * factor;
{% if bias is defined %}
    a += get_bias(head * p.bias_width + element % p.bias_width);
    let gain = exponential(get_a_log(head));
{% endif %}
    set_records(token * p.pitch + p.start + head * p.padded + i, select(0.0, {{ formula }}, i < p.width));
  }
}

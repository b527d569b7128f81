{% import "fold_io.wgsl" as io %}
// Each invocation normalises {{ x.lanes }} neighbours within one channel's plane.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let channel = thread / p.units % p.channels;
  let last = thread + min(p.after, p.channels - 1u - channel) * p.units;
{% for l in range(x.lanes) %}
  var sum{{ l }} = 0.0;
{% endfor %}
  for (var unit = thread - min(p.before, channel) * p.units; unit <= last; unit += p.units) {
    let loaded = {{ io.load(x, "unit") }};
{% for l in range(x.lanes) %}
    let x{{ l }} = decode_x({{ io.lane(x, "loaded", l) }});
    sum{{ l }} += x{{ l }} * x{{ l }};
{% endfor %}
  }
  let own = {{ io.load(x, "thread") }};
{% for l in range(x.lanes) %}
  let out{{ l }} = encode_y(decode_x({{ io.lane(x, "own", l) }}) * factor(p.bias + p.gain * sum{{ l }}));
{% endfor %}
  {{ io.store(y, "thread", "out%d") }}
}

fn factor(base: f32) -> f32 {
  // Far from the ends of the range, which is nearly always, the built-in pow is safe.
  if bitcast<u32>(base) - 0x38000000u < 0x10000000u && abs(p.beta) < 4.0 { return pow(base, -p.beta); }
  return power(base, -p.beta, fract(p.beta * 0.5) == 0.5);
}

{% include "floats.wgsl" +%}
{% include "functions.wgsl" %}

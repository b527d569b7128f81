{% from "lanes.wgsl" import lane, load, store %}
// Each invocation normalises {{ x.lanes }} neighbours within one channel's plane. A plane has p.units such groups.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let channel = thread / p.units % p.channels;
  let last = thread + min(p.after, p.channels - 1u - channel) * p.units;
{% for k in range(x.lanes) %}
  var sum{{ k }} = 0.0;
{% endfor %}
  for (var unit = thread - min(p.before, channel) * p.units; unit <= last; unit += p.units) {
    let loaded = {{ load(x, "unit") }};
{% for k in range(x.lanes) %}
    let x{{ k }} = decode_x({{ lane(x, "loaded", k) }});
    sum{{ k }} += x{{ k }} * x{{ k }};
{% endfor %}
  }
  let own = {{ load(x, "thread") }};
{% for k in range(x.lanes) %}
  let out{{ k }} = encode_y(decode_x({{ lane(x, "own", k) }}) * factor(p.bias + p.gain * sum{{ k }}));
{% endfor %}
  {{ store(y, "thread", "out%d") }}
}

// The base to the power of -beta.
fn factor(base: f32) -> f32 {
  // The built-in pow is safe for a small exponent and a base from 2^-15 to 2^17, which is nearly always the case.
  const LOWEST_SAFE_BITS = 0x38000000u;
  const SAFE_RANGE = 0x10000000u;
  if bitcast<u32>(base) - LOWEST_SAFE_BITS < SAFE_RANGE && abs(p.beta) < 4.0 { return pow(base, -p.beta); }
  let is_odd = fract(p.beta * 0.5) == 0.5;
  return power(base, -p.beta, is_odd);
}

{% include "floats.wgsl" +%}
{% include "functions.wgsl" %}

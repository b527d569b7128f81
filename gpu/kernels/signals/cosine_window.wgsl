{% from "conversion.wgsl" import conversion %}
const TAU = 6.283185307179586;

// The angle is folded into 0 to pi as a whole number, since WGSL's cosine promises nothing beyond.
fn cosine_at(position: u32) -> f32 {
  let phase = position % p.period;
  return cos(TAU * (f32(min(phase, p.period - phase)) / f32(p.period)));
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  var window = p.coefficient0;
{% for harmonic in range(1, harmonics) %}
  window += p.coefficient{{ harmonic }} * cosine_at({{ harmonic }}u * thread);
{% endfor %}
  set_y(thread, converted(window));
}

{{ conversion("converted", {"dtype": "float32", "number": "f32", "width": 32}, y) }}
{% include "floats.wgsl" +%}
{% if y.itemsize == 8 %}
{% include "int64.wgsl" +%}
{% include "float64.wgsl" +%}
{% endif %}

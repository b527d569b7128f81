{# Planned by fourier.py. The first pass reads x, and the last writes y. The others go from `earlier` to `later`. #}
{% from "lanes.wgsl" import store_numbers %}
{% set radix = roots | length %}
// One pass over lines of p.span complex numbers. It joins transforms of length p.done, {{ radix }} at a time.
// Every pass turns the same way: an inverse transform conjugates its input and its output, by p.turn.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let gap = p.span / {{ radix }}u;
  let column = thread % p.inner;
  let place = thread / p.inner % gap;
  let line = thread / p.inner / gap;
  let bin = place % p.done;
{% for n in range(radix) %}
{% if twiddles is defined and n > 0 %}
  let twiddle{{ n }} = bitcast<vec2<f32>>(load_twiddles({{ n }}u * bin * (gap / p.done)));
  let term{{ n }} = times(fetch(line, place + {{ n }}u * gap, column), twiddle{{ n }});
{% else %}
  let term{{ n }} = fetch(line, place + {{ n }}u * gap, column);
{% endif %}
{% endfor %}
  let first = (place - bin) * {{ radix }}u + bin;
{% for k in range(radix) %}
  var sum{{ k }} = term0;
{% for n in range(1, radix) %}
{% set root = roots[n * k % radix] %}
{% if root == 1 %}
  sum{{ k }} += term{{ n }};
{% elif root == -1 %}
  sum{{ k }} -= term{{ n }};
{% else %}
  sum{{ k }} += times(term{{ n }}, vec2({{ root.real }}f, {{ root.imag }}f));
{% endif %}
{% endfor %}
  deliver(line, first + {{ k }}u * p.done, column, sum{{ k }});
{% endfor %}
}

fn times(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
fn conjugate(a: vec2<f32>) -> vec2<f32> { return vec2(a.x, -a.y); }

fn fetch(line: u32, position: u32, column: u32) -> vec2<f32> {
{% if x is defined %}
{% if mirrors %}
  // x holds the first half of the spectrum of a real signal.
  let sample = min(position, p.length - position);
{% else %}
  let sample = position;
{% endif %}
  if position >= p.length || sample >= p.taken { return vec2(0.0); }
  let at = (line / p.frames * p.available + line % p.frames * p.step + sample) * p.inner + column;
{% if parts == 1 %}
  var number = vec2(get_x(at), 0.0);
{% else %}
  var number = vec2(get_x(2u * at), p.turn * get_x(2u * at + 1u));
{% endif %}
{% if mirrors %}
  if sample != position { number.y = -number.y; }
  if sample == 0u || 2u * sample == p.length { number.y = 0.0; }
{% endif %}
{% if window is defined %}
  number *= get_window(position);
{% endif %}
{% if chirp is defined %}
  number = times(number, bitcast<vec2<f32>>(load_chirp(position)));
{% endif %}
{% else %}
  var number = bitcast<vec2<f32>>(load_earlier((line * p.span + position) * p.inner + column));
{% if response is defined %}
  // The convolution is a product here, and the second transform is the inverse of the first.
  number = conjugate(times(number, bitcast<vec2<f32>>(load_response(position))));
{% endif %}
{% endif %}
  return number;
}

fn deliver(line: u32, position: u32, column: u32, sum: vec2<f32>) {
{% if y is defined %}
  if position >= p.bins { return; }
{% if chirp is defined %}
  let number = times(conjugate(sum), bitcast<vec2<f32>>(load_chirp(position))) * p.scale;
{% else %}
  let number = sum * p.scale;
{% endif %}
  let parts = vec2(number.x, p.turn * number.y);
  let at = (line * p.bins + position) * p.inner + column;
  {{ store_numbers(y, "at", "parts[%d]") }}
{% else %}
  store_later((line * p.span + position) * p.inner + column, bitcast<vec2<u32>>(sum));
{% endif %}
}

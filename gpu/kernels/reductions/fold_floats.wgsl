{# Part of fold.wgsl: the folds that compute in float32. #}
{% include "floats.wgsl" +%}
{% include "functions.wgsl" %}

{% if fold.kind == "exponentials" %}
// A peak, which is always finite, and the sum of exp(x - peak).
alias State = vec2<f32>;
const LARGEST = 0x1.fffffep+127f;
// For arguments up to 0. WGSL leaves exp open at minus infinity, and at -128 it has long been 0.
fn falling_exp(a: f32) -> f32 { return exp(max(a, -128.0)); }
fn identity() -> State { return State(-LARGEST, 0.0); }
fn merge(a: State, b: State) -> State {
  let lowered = falling_exp(-abs(a.x - b.x));
  return select(State(a.x, a.y + b.y * lowered), State(b.x, b.y + a.y * lowered), b.x > a.x);
}
{% if lifts %}
fn lift(bits: u32, position: u32) -> State {
  const MINUS_INFINITY_BITS = 0xff800000u;
  let x = f32(decode_{{ lifts }}(bits));
  // Minus infinity adds nothing. Plus infinity and NaN go into the sum, under a peak that nothing can lower.
  let non_finite = select(State(LARGEST, x), identity(), bitcast<u32>(x) == MINUS_INFINITY_BITS);
  return select(non_finite, State(x, 1.0), float_is_finite(x));
}
{% endif %}
fn total(state: State) -> f32 { return state.x + logarithm(state.y); }
{% elif fold.kind == "average" %}
// The sum and the count.
alias State = vec2<f32>;
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State { return a + b; }
{% if lifts %}
fn lift(bits: u32, position: u32) -> State { return State(f32(decode_{{ lifts }}(bits)), 1.0); }
{% endif %}
fn total(state: State) -> f32 { return state.x / state.y; }
{% elif fold.kind == "moments" %}
// The count, the sum, and the sum of squared distances from the mean. Merging them never cancels.
alias State = vec4<f32>;
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State {
  let gap = b.y / max(b.x, 1.0) - a.y / max(a.x, 1.0);
  return a + b + State(0.0, 0.0, gap * (gap * (a.x * b.x / max(a.x + b.x, 1.0))), 0.0);
}
{% if lifts %}
fn lift(bits: u32, position: u32) -> State { return State(1.0, f32(decode_{{ lifts }}(bits)), 0.0, 0.0); }
{% endif %}
{% else %}
alias State = f32;
{% if fold.kind == "sum" %}
fn identity() -> State { return 0.0; }
fn merge(a: State, b: State) -> State { return a + b; }
{% else %}
fn identity() -> State { return 1.0; }
fn merge(a: State, b: State) -> State { return a * b; }
{% endif %}
{% if lifts %}
fn lift(bits: u32, position: u32) -> State {
  let x = f32(decode_{{ lifts }}(bits));
{% if fold.power == 1 %}
  return abs(x);
{% elif fold.power == 2 %}
  return x * x;
{% elif fold.power == "p" %}
  return power(abs(x), p.power, false);
{% else %}
  return x;
{% endif %}
}
{% endif %}
fn total(state: State) -> f32 {
{% if fold.last_step == "mean" %}
  return state / f32(p.count);
{% elif fold.last_step == "sqrt" %}
  return sqrt(state);
{% elif fold.last_step == "log" %}
  return logarithm(state);
{% elif fold.last_step == "root" %}
  return power(state, 1.0 / p.power, false);
{% else %}
  return state;
{% endif %}
}
{% endif %}
{% if finishes %}
fn finish(state: State) -> u32 { return encode_y({{ y.number }}(total(state))); }
{% endif %}

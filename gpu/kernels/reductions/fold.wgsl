{# What Fold in fold.py describes. A State sums up some elements, which may be merged in any order:
     identity(), merge(a, b)
     lift(bits, position)   the State of one element, if `lifts` names the view that it comes from
     finish(state)          the bits of an element of y, if `finishes` #}
{% if fold.bits == 64 or fold.kind == "average" %}
{% include "int64.wgsl" %}

{% endif %}
{% if fold.is_real %}
{% include "floats.wgsl" +%}
{% include "functions.wgsl" %}

{% endif %}
{% set Bits = "vec2<u32>" if fold.bits == 64 else "u32" %}
{% set lift = "fn lift(bits: %s, position: u32) -> State" % Bits %}
{% set number = "f32(decode_%s(bits))" % lifts %}
{% if fold.kind == "extreme" %}
{% include "order_keys.wgsl" %}
alias State = Key;
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State { return better(a, b); }
{{ lift }} { return to_key(bits); }
fn finish(state: State) -> {{ Bits }} { return from_key(state); }
{% elif fold.kind == "rank" %}
{% include "order_keys.wgsl" %}
// The position, which breaks ties, and the key.
{% set tie = "" if fold.prefers_last else "~" %}
{% if fold.bits == 64 %}
alias State = vec4<u32>;
{{ lift }} { return State({{ tie }}position, to_key(bits), 0u); }
fn precedes(a: State, b: State) -> bool { return select(beats(a.yz, b.yz), a.x > b.x, all(a.yz == b.yz)); }
{% else %}
alias State = vec2<u32>;
{{ lift }} { return State({{ tie }}position, to_key(bits)); }
fn precedes(a: State, b: State) -> bool { return select(a.y > b.y, a.x > b.x, a.y == b.y); }
{% endif %}
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State { return select(a, b, precedes(b, a)); }
fn finish(state: State) -> vec2<u32> { return vec2({{ tie }}state.x, 0u); }
{% elif fold.kind == "average" and not fold.is_real %}
// A 96-bit sum and a count. Moving the lowest integer to 0 makes the quotient round down.
alias State = vec4<u32>;
const MIDDLE = {{ ("vec2(0u, 0x80000000u)" if fold.bits == 64 else "vec2(%du, 0u)" % 2 ** (fold.bits - 1)) if fold.is_signed else "vec2(0u)" }};
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State {
  let low = add64(a.xy, b.xy);
  return State(low, a.z + b.z + u32(less_unsigned64(low, a.xy)), a.w + b.w);
}
{{ lift }} { return State({{ "bits" if fold.bits == 64 else "vec2(bits, 0u)" }} ^ MIDDLE, 0u, 1u); }
fn finish(state: State) -> {{ Bits }} {
  let high = divide_unsigned64(state.yz, vec2(state.w, 0u));
  let low = divide_unsigned64(vec2(state.x, high.z), vec2(state.w, 0u));
  return (vec2(low.x, high.x) ^ MIDDLE){{ ".x" if fold.bits < 64 }};
}
{% elif fold.dtype == "float64" %}
{% include "float64.wgsl" +%}
{% include "double_sum.wgsl" %}
alias State = vec2<u32>;
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State { return add_doubles(a, b); }
{{ lift }} { return bits{{ " & vec2(0xffffffffu, 0x7fffffffu)" if fold.power }}; }
fn finish(state: State) -> State { return state; }
{% elif not fold.is_real %}
{% set wide, adds = fold.bits == 64, fold.kind == "sum" %}
alias State = {{ Bits }};
fn identity() -> State { return State({{ "0u" if adds else "1u" }}{{ ", 0u" if wide }}); }
fn times(a: State, b: State) -> State { return {{ "multiply64(a, b)" if wide else "a * b" }}; }
fn merge(a: State, b: State) -> State { return {{ "times(a, b)" if not adds else "add64(a, b)" if wide else "a + b" }}; }
{{ lift }} {
{% if fold.power == 1 and fold.is_signed %}
  return {{ "abs64(bits)" if wide else "select(bits, 0u - bits, bits >= 0x80000000u)" }};
{% else %}
  return {{ "times(bits, bits)" if fold.power == 2 else "bits" }};
{% endif %}
}
fn finish(state: State) -> State {
{% if fold.last_step != "mean" %}
  return state{{ " & %du" % (2 ** fold.bits - 1) if fold.bits < 32 }};
{% elif wide %}
  return divide_{{ "signed" if fold.is_signed else "unsigned" }}64(state, vec2(p.count, 0u)).xy;
{% else %}
  return {{ "bitcast<u32>(bitcast<i32>(state) / i32(p.count))" if fold.is_signed else "state / p.count" }};
{% endif %}
}
{% else %}
{% if fold.kind == "exponentials" %}
// A peak, which is always finite, and the sum of exp(x - peak).
alias State = vec2<f32>;
const LARGEST = 0x1.fffffep+127f;
// For arguments up to 0. That of a NaN is left open.
fn falling_exp(a: f32) -> f32 { return select(0.0, exp(a), magnitude_bits(a) < 0x42d00000u); }
fn identity() -> State { return State(-LARGEST, 0.0); }
fn merge(a: State, b: State) -> State {
  let lowered = falling_exp(-abs(a.x - b.x));
  return select(State(a.x, a.y + b.y * lowered), State(b.x, b.y + a.y * lowered), b.x > a.x);
}
{% if lifts %}
{{ lift }} {
  let x = {{ number }};
  return select(select(State(LARGEST, x), identity(), bitcast<u32>(x) == 0xff800000u), State(x, 1.0), float_is_finite(x));
}
{% endif %}
fn total(state: State) -> f32 { return state.x + logarithm(state.y); }
{% elif fold.kind == "average" %}
// The sum and the count.
alias State = vec2<f32>;
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State { return a + b; }
{% if lifts %}
{{ lift }} { return State({{ number }}, 1.0); }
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
{{ lift }} { return State(1.0, {{ number }}, 0.0, 0.0); }
{% endif %}
{% else %}
alias State = f32;
fn identity() -> State { return {{ "0.0" if fold.kind == "sum" else "1.0" }}; }
fn merge(a: State, b: State) -> State { return a {{ "+" if fold.kind == "sum" else "*" }} b; }
{% if lifts %}
{{ lift }} {
  let x = {{ number }};
  return {{ {None: "x", 1: "abs(x)", 2: "x * x", "p": "power(abs(x), p.power, false)"}[fold.power] }};
}
{% endif %}
fn total(state: State) -> f32 {
  return {{ {"": "state", "mean": "state / f32(p.count)", "sqrt": "sqrt(state)", "log": "logarithm(state)", "root": "power(state, 1.0 / p.power, false)"}[fold.last_step] }};
}
{% endif %}
{% if finishes %}
fn finish(state: State) -> u32 { return encode_y({{ y.number }}(total(state))); }
{% endif %}
{% endif %}
// As a State lies in memory.
alias Words = {{ "u32" if fold.words == 1 else "vec%d<u32>" % fold.words }};


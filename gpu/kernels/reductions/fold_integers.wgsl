{# Part of fold.wgsl: averages, sums and products of integers. #}
{% set is_wide = fold.bits == 64 %}
{% if fold.kind == "average" %}
// A 96-bit sum and a count. Flipping the sign bit moves the lowest integer to 0, which makes the quotient round down.
alias State = vec4<u32>;
{% if not fold.is_signed %}
const SIGN_BIT = vec2(0u);
{% elif is_wide %}
const SIGN_BIT = vec2(0u, 0x80000000u);
{% else %}
const SIGN_BIT = vec2({{ 2 ** (fold.bits - 1) }}u, 0u);
{% endif %}
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State {
  let low = add64(a.xy, b.xy);
  return State(low, a.z + b.z + u32(less_unsigned64(low, a.xy)), a.w + b.w);
}
{% if is_wide %}
fn lift(bits: vec2<u32>, position: u32) -> State { return State(bits ^ SIGN_BIT, 0u, 1u); }
{% else %}
fn lift(bits: u32, position: u32) -> State { return State(vec2(bits, 0u) ^ SIGN_BIT, 0u, 1u); }
{% endif %}
// Long division: the upper two words first, then their remainder with the lowest word.
fn finish(state: State) -> {{ Bits }} {
  let high = divide_unsigned64(state.yz, vec2(state.w, 0u));
  let low = divide_unsigned64(vec2(state.x, high.z), vec2(state.w, 0u));
  return (vec2(low.x, high.x) ^ SIGN_BIT){% if not is_wide %}.x{% endif %};
}
{% else %}
// Sums and products wrap around.
{% set neutral = "0u" if fold.kind == "sum" else "1u" %}
alias State = {{ Bits }};
{% if is_wide %}
fn identity() -> State { return State({{ neutral }}, 0u); }
fn times(a: State, b: State) -> State { return multiply64(a, b); }
{% else %}
fn identity() -> State { return State({{ neutral }}); }
fn times(a: State, b: State) -> State { return a * b; }
{% endif %}
fn merge(a: State, b: State) -> State {
{% if fold.kind == "product" %}
  return times(a, b);
{% elif is_wide %}
  return add64(a, b);
{% else %}
  return a + b;
{% endif %}
}
fn lift(bits: {{ Bits }}, position: u32) -> State {
{% if fold.power == 1 and fold.is_signed and is_wide %}
  return abs64(bits);
{% elif fold.power == 1 and fold.is_signed %}
  return select(bits, 0u - bits, bits >= 0x80000000u);
{% elif fold.power == 2 %}
  return times(bits, bits);
{% else %}
  return bits;
{% endif %}
}
fn finish(state: State) -> State {
{% if fold.last_step != "mean" %}
  return state{% if fold.bits < 32 %} & {{ 2 ** fold.bits - 1 }}u{% endif %};
{% elif is_wide and fold.is_signed %}
  return divide_signed64(state, vec2(p.count, 0u)).xy;
{% elif is_wide %}
  return divide_unsigned64(state, vec2(p.count, 0u)).xy;
{% elif fold.is_signed %}
  return bitcast<u32>(bitcast<i32>(state) / i32(p.count));
{% else %}
  return state / p.count;
{% endif %}
}
{% endif %}

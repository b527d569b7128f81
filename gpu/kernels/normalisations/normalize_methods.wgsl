{# The arithmetic of each method of normalize.py. `settle` turns the State of a group into two numbers, such as a mean
   and a factor, and `apply` normalises an element with them. `position` is where it lies in its group. #}
{% if method == "Hardmax" %}
fn settle(state: State) -> vec2<u32> { return finish(state); }
fn apply(x: f32, settled: vec2<u32>, position: u32) -> f32 { return f32(position == settled.x); }
{% else %}
fn inverse_root(spread: f32) -> f32 { return 1.0 / (sqrt(spread + p.epsilon) + p.epsilon_after_root); }
{% if method == "variance" %}
fn variance(state: State) -> f32 { return select(nan(), state.z / state.x, float_is_finite(state.y)); }
{% endif %}
fn settle(state: State) -> vec2<u32> {
{% if fold.kind == "exponentials" %}
  // An infinity, or nothing but minus infinity, makes the whole group NaN.
  let is_usable = float_is_finite(state.y) && magnitude_bits(state.y) != 0u;
{% if method == "Softmax" %}
  let pair = vec2(state.x, select(nan(), 1.0 / state.y, is_usable));
{% else %}
  let pair = vec2(state.x, select(nan(), log(state.y), is_usable));
{% endif %}
{% elif method == "variance" %}
  let pair = vec2(state.y / state.x, inverse_root(variance(state)));
{% elif method == "mean_square" %}
  let pair = vec2(0.0, inverse_root(state / f32(p.count)));
{% elif method == "l2" %}
  let pair = vec2(0.0, select(1.0 / sqrt(state), 0.0, magnitude_bits(state) == 0u));
{% else %}
  let pair = vec2(0.0, select(1.0 / state, 0.0, magnitude_bits(state) == 0u));
{% endif %}
  return bitcast<vec2<u32>>(pair);
}
fn apply(x: f32, settled: vec2<u32>, position: u32) -> f32 {
  let pair = bitcast<vec2<f32>>(settled);
{% if method == "Softmax" %}
  return falling_exp(x - pair.x) * pair.y;
{% elif method == "LogSoftmax" %}
  return (x - pair.x) - pair.y;
{% elif method == "variance" %}
  return (x - pair.x) * pair.y;
{% else %}
  return x * pair.y;
{% endif %}
}
{% endif %}

{% if activation == "silu" %}
fn activate(x: f32) -> f32 { return gated(x, sigmoid(x)); }
{% elif activation == "sigmoid" %}
fn activate(x: f32) -> f32 { return sigmoid(x); }
{% endif %}

{% include "fold.wgsl" %}

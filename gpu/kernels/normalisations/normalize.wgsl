{% from "fold_states.wgsl" import merge_lanes %}
{% from "index_runs.wgsl" import offset %}
{% from "lanes.wgsl" import lane, load, store %}
// Normalises each element with two numbers, such as a mean and a factor, that are settled from the State of its group.
// Step "fused" holds a group in a team's registers, so x is read once. Otherwise "settle" and "apply" follow a fold.
{# Statements that normalise and store one loaded unit. `position % k` is where lane k lies within its group.
   `operands` are the tensors that are broadcast to x: each is an _Operand of normalize.py. #}
{% macro write(unit, loaded, position) %}
    let i = {{ unit }} * {{ x.lanes }}u;
{% for operand in operands %}
    let {{ operand.name }}_at = {{ offset(operand.form, operand.uniforms, "i") }};
{% if operand.name == "scale" %}
    let scale = {{ load(scale, "scale_at / %du" % scale.lanes) }};
{% elif operand.name == "bias" %}
    let bias = {{ load(bias, "bias_at / %du" % bias.lanes) }};
{% elif not operand.moves %}
    let settled = load_settled(settled_at);
{% endif %}
{% endfor %}
{% set is_settled_by_lane = operands | selectattr("name", "eq", "settled") | selectattr("moves") | list %}
{% for k in range(x.lanes) %}
    let out{{ k }} = encode_y(
{% if is_settled_by_lane %}
      apply(decode_x({{ lane(x, loaded, k) }}), load_settled(settled_at + {{ k }}u), {{ position % k }})
{% else %}
      apply(decode_x({{ lane(x, loaded, k) }}), settled, {{ position % k }})
{% endif %}
{% if scale is defined %}
      * decode_scale({{ lane(scale, "scale", k) }})
{% endif %}
{% if bias is defined %}
      + decode_bias({{ lane(bias, "bias", k) }})
{% endif %}
    );
{% endfor %}
    {{ store(y, unit, "out%d") }}
{%- endmacro %}
fn run(thread: u32, local: u32) {
{% if step == "fused" %}
  let member = thread & (p.team - 1u);
  let group = min(thread, p.threads - 1u) >> countTrailingZeros(p.team);
{% if strided %}
  let base = group / p.inner * p.units * p.inner + group % p.inner;
{% else %}
  let base = group * p.units;
{% endif %}
{% for n in range(held) %}
  let place{{ n }} = member + {{ n }}u * p.team;
  let unit{{ n }} = base + min(place{{ n }}, p.units - 1u){% if strided %} * p.inner{% endif %};
  let loaded{{ n }} = {{ load(x, "unit%d" % n) }};
{% endfor %}
  var state = identity();
{% for n in range(held) %}
  if place{{ n }} < p.units {
    {{ merge_lanes(x, lifts, "loaded%d" % n, "place%d * %du" % (n, x.lanes), x.lanes) | indent(4) }}
  }
{% endfor %}
  state = merge_team(state, local);
  workgroupBarrier();
  if thread >= p.threads { return; }
  let settled = settle(partial[local - member]);
{% for n in range(held) %}
  if place{{ n }} < p.units {
{% set position %}place{{ n }} * {{ x.lanes }}u + %du{% endset %}
{{ write("unit%d" % n, "loaded%d" % n, position) }}
  }
{% endfor %}
{% elif step == "apply" %}
  if thread < p.threads {
    // Backwards, since what the fold read last is still in the cache.
    let unit = p.threads - 1u - thread;
    let loaded = {{ load(x, "unit") }};
{% if method == "Hardmax" %}
{{ write("unit", "loaded", "(i + %du) / p.inner %% p.count") }}
{% else %}
{# No other method looks at the position. #}
{{ write("unit", "loaded", "%du") }}
{% endif %}
  }
{% else %}
  if thread >= p.threads { return; }
{% if states is defined %}
  let state = bitcast<State>(load_states(thread));
  let settled = settle(state);
{% else %}
  let settled = bitcast<vec2<u32>>(vec2(get_old_mean(thread), inverse_root(get_old_variance(thread))));
{% endif %}
  store_settled(thread, settled);
{% if saved_mean is defined %}
  set_saved_mean(thread, bitcast<f32>(settled.x));
{% endif %}
{% if saved_factor is defined %}
  set_saved_factor(thread, bitcast<f32>(settled.y));
{% endif %}
{% if new_mean is defined %}
  set_new_mean(thread, get_old_mean(thread) * p.momentum + bitcast<f32>(settled.x) * (1.0 - p.momentum));
{% endif %}
{% if new_variance is defined %}
  set_new_variance(thread, get_old_variance(thread) * p.momentum + variance(state) * (1.0 - p.momentum));
{% endif %}
{% endif %}
}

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

{% if step == "fused" %}
{% include "team.wgsl" %}
{% endif %}
{% include "fold.wgsl" %}

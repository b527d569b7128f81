{% import "fold_io.wgsl" as io %}
// Normalises each element with two numbers that are settled from the State of its group.
// Step "fused" holds a group in a team's registers, so x is read once. Otherwise "settle" and "apply" follow a fold.
{% macro write(unit, loaded, position) %}
    let i = {{ unit }} * {{ x.lanes }}u;
{% for name, form, layout, moves in operands %}
    let {{ name }}_at = {{ io.offset(form, layout, "i") }};
{% if name != "settled" %}
{% set v = scale if name == "scale" else bias %}
    let {{ name }} = {{ io.load(v, "%s_at / %du" % (name, v.lanes)) }};
{% elif not moves %}
    let settled = load_settled(settled_at);
{% endif %}
{% endfor %}
{% for l in range(x.lanes) %}
{% set own = "load_settled(settled_at + %du)" % l if step == "apply" and operands[0][3] else "settled" %}
    let out{{ l }} = encode_y(apply(decode_x({{ io.lane(x, loaded, l) }}), {{ own }}, {{ position % l }})
      {{- " * decode_scale(%s)" % io.lane(scale, "scale", l) if scale is defined }}
      {{- " + decode_bias(%s)" % io.lane(bias, "bias", l) if bias is defined }});
{% endfor %}
    {{ io.store(y, unit, "out%d") }}
{%- endmacro %}
fn run(thread: u32, local: u32) {
{% if step == "fused" %}
  let member = thread & (p.team - 1u);
  let group = min(thread, p.threads - 1u) >> countTrailingZeros(p.team);
  let base = {{ "group / p.inner * p.units * p.inner + group % p.inner" if strided else "group * p.units" }};
{% for n in range(held) %}
  let place{{ n }} = member + {{ n }}u * p.team;
  let unit{{ n }} = base + min(place{{ n }}, p.units - 1u){{ " * p.inner" if strided }};
  let loaded{{ n }} = {{ io.load(x, "unit%d" % n) }};
{% endfor %}
  var state = identity();
{% for n in range(held) %}
  if place{{ n }} < p.units { state = merge(state, {{ io.tree(x, "x", "loaded%d" % n, "place%d * %du" % (n, x.lanes), x.lanes) }}); }
{% endfor %}
  state = merge_team(state, local);
  workgroupBarrier();
  if thread >= p.threads { return; }
  let settled = settle(partial[local - member]);
{% for n in range(held) %}
  if place{{ n }} < p.units {
{{ write("unit%d" % n, "loaded%d" % n, "place%d * %du + %%du" % (n, x.lanes)) }}
  }
{% endfor %}
{% elif step == "apply" %}
  if thread < p.threads {
    // Backwards, since what the fold read last is still in the cache.
    let unit = p.threads - 1u - thread;
    let loaded = {{ io.load(x, "unit") }};
{{ write("unit", "loaded", "(i + %du) / p.inner %% p.count" if method == "Hardmax" else "%du") }}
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
  let pair = vec2(state.x, select(nan(), {{ "1.0 / state.y" if method == "Softmax" else "log(state.y)" }}, is_usable));
{% elif method == "variance" %}
  let pair = vec2(state.y / state.x, inverse_root(variance(state)));
{% elif method == "mean_square" %}
  let pair = vec2(0.0, inverse_root(state / f32(p.count)));
{% else %}
  let pair = vec2(0.0, select(1.0 / {{ "sqrt(state)" if method == "l2" else "state" }}, 0.0, magnitude_bits(state) == 0u));
{% endif %}
  return bitcast<vec2<u32>>(pair);
}
fn apply(x: f32, settled: vec2<u32>, position: u32) -> f32 {
  let pair = bitcast<vec2<f32>>(settled);
  return {{ {"Softmax": "falling_exp(x - pair.x) * pair.y", "LogSoftmax": "(x - pair.x) - pair.y", "variance": "(x - pair.x) * pair.y"}.get(method, "x * pair.y") }};
}
{% endif %}

{% if step == "fused" %}
{% include "team.wgsl" %}
{% endif %}
{% include "fold.wgsl" %}

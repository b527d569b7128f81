{# For the shaders in which a team puts a softmax together from parts. Planned by problem.py. #}
struct State { sums: vec4<f32>, peak: f32, total: f32 }

fn merge(a: State, b: State) -> State {
  let peak = max(a.peak, b.peak);
  let shrink = weights_of(vec4(a.peak, b.peak, 0.0, 0.0), vec4(peak));
  return State(a.sums * shrink.x + b.sums * shrink.y, peak, a.total * shrink.x + b.total * shrink.y);
}

// A sink is one more score, which has no value.
fn with_sink(state: State, head: u32) -> State {
{% if sinks is defined %}
  return merge(state, State(vec4(0.0), get_sinks(head), 1.0));
{% elif has_zero_sink %}
  return merge(state, State(vec4(0.0), 0.0, 1.0));
{% else %}
  return state;
{% endif %}
}

{% include "attention_rows.wgsl" +%}
{% include "attention_softmax.wgsl" +%}
{% include "team.wgsl" %}

{# Planned by problem.py. #}
// A team merges the records that the parts of the keys left for one query, for four channels of its output.
struct State { sums: vec4<f32>, peak: f32, total: f32 }

fn merge(a: State, b: State) -> State {
  let peak = max(a.peak, b.peak);
  let shrink = weights_of(vec4(a.peak, b.peak, 0.0, 0.0), vec4(peak));
  return State(a.sums * shrink.x + b.sums * shrink.y, peak, a.total * shrink.x + b.total * shrink.y);
}

fn run(thread: u32, local: u32) {
  let member = local & (p.team - 1u);
  var index = min(thread, p.threads - 1u) / p.team;
  let quad = index % p.value_quads;
  index /= p.value_quads;
  let head = index % p.heads;
  index /= p.heads;
  let token = index % p.tokens;
  let batch = index / p.tokens;

  var state = State(vec4(0.0), NO_PEAK, 0.0);
  for (var part = member; part < p.parts; part += p.team) {
    let record = record_of(part, batch, head, token);
    let softmax = bitcast<vec4<f32>>(load_records(record));
    state = merge(state, State(bitcast<vec4<f32>>(load_records(record + 1u + quad)), softmax.x, softmax.y));
  }
  let sequence = sequence_at(batch);
  state = merge_team(state, local);
  if member != 0u || thread >= p.threads || token >= sequence.outputs { return; }

  let is_real = token < sequence.queries;
{% if sinks is defined %}
  state = merge(state, State(vec4(0.0), get_sinks(head), 1.0));
{% elif has_zero_sink %}
  state = merge(state, State(vec4(0.0), 0.0, 1.0));
{% endif %}
  set_quad_y(row_of_y(batch, head, sequence.first_token + token), quad, normalised(state.sums, select(0.0, state.total, is_real)));
{% if softmaxes is defined %}
  if quad == 0u {
    store_softmaxes((batch * p.heads + head) * p.tokens + token, bitcast<vec2<u32>>(vec2(state.peak, state.total)));
  }
{% endif %}
}

{% include "attention_rows.wgsl" +%}
{% include "attention_softmax.wgsl" +%}
{% include "team.wgsl" %}

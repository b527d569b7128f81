{# Planned by problem.py. #}
// A team merges the records that the parts of the keys left for one query, for four channels of its output.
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
  state = with_sink(state, head);
  set_quad_y(row_of_y(batch, head, sequence.first_token + token), quad, normalised(state.sums, select(0.0, state.total, is_real)));
}

{% include "attention_states.wgsl" %}

{# Planned by scores.py. #}
// A team turns the masked scores of one query into probabilities.
fn run(thread: u32, local: u32) {
  let member = local & (p.team - 1u);
  let row = min(thread, p.threads - 1u) / p.team;
  let first = row * p.columns;
  var state = State(vec4(0.0), NO_PEAK, 0.0);
  for (var key = member; key < p.columns; key += p.team) {
    let score = get_scores(first + key);
    let peak = max(score, NO_PEAK);
    state = merge(state, State(vec4(0.0), peak, weight_of(score, peak)));
  }
  _ = merge_team(state, local);
  workgroupBarrier();
  if thread >= p.threads { return; }

  state = with_sink(partial[local - member], row / p.tokens % p.heads);
  for (var key = member; key < p.columns; key += p.team) {
    set_probabilities(first + key, normalised(vec4(weight_of(get_scores(first + key), state.peak)), state.total).x);
  }
}

{% include "attention_states.wgsl" %}

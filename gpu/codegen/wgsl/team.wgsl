{# A team's size is the uniform p.team, or the constant `team`, which makes a quicker shader for each size. #}
{% set size = "%du" % team if team is defined and team else "p.team" %}
// A team is {{ size }} neighbouring invocations: a power of two that divides the workgroup.
var<workgroup> partial: array<State, WORKGROUP_SIZE>;

// Merges the States of a team. Its first member returns the total, and also leaves it in `partial`.
fn merge_team(own: State, local: u32) -> State {
  let member = local & ({{ size }} - 1u);
  var state = own;
  partial[local] = state;
  var left = {{ size }};
{% if size != "p.team" %}
  // Four at a time halve the rounds, during which most of a team waits.
{% for reach in (256, 64, 16, 4, 1) if team >= 4 * reach %}
  left /= 4u;
  workgroupBarrier();
  if member < left {
    state = merge(merge(state, partial[local + left]), merge(partial[local + 2u * left], partial[local + 3u * left]));
    partial[local] = state;
  }
{% endfor %}
{% endif %}
  for (var reach = left / 2u; reach > 0u; reach /= 2u) {
    workgroupBarrier();
    if member < reach {
      state = merge(state, partial[local + reach]);
      partial[local] = state;
    }
  }
  return state;
}


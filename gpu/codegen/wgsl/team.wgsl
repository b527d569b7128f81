// A team is p.team neighbouring invocations: a power of two that divides the workgroup.
var<workgroup> partial: array<State, WORKGROUP_SIZE>;

// Merges the States of a team. Its first member returns the total, and also leaves it in `partial`.
fn merge_team(own: State, local: u32) -> State {
  var state = own;
  partial[local] = state;
  for (var reach = p.team / 2u; reach > 0u; reach /= 2u) {
    workgroupBarrier();
    if (local & (p.team - 1u)) < reach {
      state = merge(state, partial[local + reach]);
      partial[local] = state;
    }
  }
  return state;
}


// A team finds the first 0 in a row of the mask, or else the row's length. Without a mask the result is 0.
alias State = u32;
fn merge(a: State, b: State) -> State { return min(a, b); }

fn run(thread: u32, local: u32) {
  let member = thread & (p.team - 1u);
  let row = min(thread, p.threads - 1u) >> countTrailingZeros(p.team);
{% if mask is defined %}
  var first = p.length;
  for (var at = member; at < first; at += p.team) {
    if bits_mask(row * p.length + at) == 0u { first = at; }
  }
  first = merge_team(first, local);
{% else %}
  let first = 0u;
{% endif %}
  if member == 0u && thread < p.threads { put_mask_index(row, first); }
}

{% include "team.wgsl" %}

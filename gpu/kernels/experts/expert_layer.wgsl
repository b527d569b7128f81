// A team multiplies one route's row by one row of its expert's weights. Each member takes 8 neighbours a turn.
alias State = f32;
fn merge(a: State, b: State) -> State { return a + b; }

fn run(thread: u32, local: u32) {
  let result = min(thread / p.team, p.results - 1u);
  let member = thread % p.team;
  let route = result / p.rows;
  let row = result % p.rows;
  let expert = get_chosen(route);
  let start = route / p.per_row * p.terms;
  var sum = 0.0;
  for (var eight = member; eight < p.terms / 8u; eight += p.team) {
{% for lane in range(8) %}
    sum += get_x(start + eight * 8u + {{ lane }}u) * weight_of(expert, row, eight * 8u + {{ lane }}u);
{% endfor %}
  }
  for (var term = p.terms / 8u * 8u + member; term < p.terms; term += p.team) {
    sum += get_x(start + term) * weight_of(expert, row, term);
  }
  sum = merge_team(sum, local);
  if member == 0u && thread < p.threads {
    set_y(result, sum{{ " + get_bias(expert * p.rows + row)" if bias is defined }});
  }
}

{% include "expert_weights.wgsl" %}
{% include "team.wgsl" %}

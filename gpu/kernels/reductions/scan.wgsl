{# Planned by cum_sum.py. Without `scans`, only each chunk's total is stored. With `carried`, a chunk starts from
   the total of the chunks before it. #}
{% from "fold_states.wgsl" import load_input, state_of, write_state %}
{% from "lanes.wgsl" import store %}
{# The lanes of a load, in the order in which the scan meets them. #}
{% set lanes = range(width)[::-1] if reverse else range(width) %}
// Running totals along one chunk of a line. A team takes p.turns tiles, one after the other, and each member takes
// {{ span }} neighbouring elements of a tile.
var<workgroup> partial: array<State, WORKGROUP_SIZE>;

fn run(thread: u32, local: u32) {
  let is_live = thread < p.threads;
  let member = thread & (p.team - 1u);
  let job = min(thread, p.threads - 1u) >> countTrailingZeros(p.team);
  let chunk = job / p.inner % p.chunks;
  let base = job / p.inner / p.chunks * p.length * p.inner + job % p.inner;
{% if carried %}
  var carry = bitcast<State>(load_carries(job));
{% else %}
  var carry = identity();
{% endif %}
  for (var turn = 0u; turn < p.turns; turn++) {
    let first = ((chunk * p.turns + turn) * p.team + member) * {{ span }}u;
{% for n in range(0, span, width) %}
    let position{{ n }} = min(first + {{ n }}u, p.length - {{ width }}u);
{% if reverse %}
    let unit{{ n }} = (base + (p.length - {{ width }}u - position{{ n }}) * p.inner) / {{ width }}u;
{% else %}
    let unit{{ n }} = (base + position{{ n }} * p.inner) / {{ width }}u;
{% endif %}
    let loaded{{ n }} = {{ load_input(x, lifts, "unit%d" % n) }};
{% endfor %}
    // sumN is the total of this member's first N elements.
    let sum0 = identity();
{% for n in range(0, span, width) %}
{% for lane in lanes %}
{% set k = n + loop.index0 %}
    let sum{{ k + 1 }} = merge(sum{{ k }}, select(identity(), {{ state_of(x, lifts, "loaded%d" % n, lane, "0u") }}, first + {{ n }}u < p.length));
{% endfor %}
{% endfor %}
    var so_far = sum{{ span }};
    var before = carry;
{% if in_teams %}
    // Scan the members' totals, doubling the reach at each step.
    for (var reach = 1u; reach < p.team; reach *= 2u) {
      partial[local] = so_far;
      workgroupBarrier();
      if member >= reach { so_far = merge(partial[local - reach], so_far); }
      workgroupBarrier();
    }
    partial[local] = so_far;
    workgroupBarrier();
    if member > 0u { before = merge(carry, partial[local - 1u]); }
    so_far = partial[local | (p.team - 1u)];
    workgroupBarrier();
{% endif %}
    carry = merge(carry, so_far);
{% for n in range(0, span, width) if scans %}
    if is_live && first + {{ n }}u < p.length {
{% for lane in lanes %}
{% set k = n + loop.index0 %}
      let out{{ lane }} = merge(before, sum{{ k if exclusive else k + 1 }});
{% endfor %}
{% if finishes %}
      {{ store(y, "unit%d" % n, "finish(out%d)") }}
{% else %}
      {{ write_state(finishes, "unit%d" % n, "out0") }}
{% endif %}
    }
{% endfor %}
  }
{% if not scans %}
  if is_live && member == 0u { {{ write_state(finishes, "job", "carry") }} }
{% endif %}
}

{% include "fold.wgsl" %}

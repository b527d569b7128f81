{% import "fold_io.wgsl" as io %}
// Running totals along one chunk of a line. A team takes p.turns tiles in turn, and each member {{ span }}
// neighbouring elements of a tile. Without `scans`, only the chunk's total is stored.
var<workgroup> partial: array<State, WORKGROUP_SIZE>;

fn run(thread: u32, local: u32) {
  let is_live = thread < p.threads;
  let member = thread & (p.team - 1u);
  let job = min(thread, p.threads - 1u) >> countTrailingZeros(p.team);
  let chunk = job / p.inner % p.chunks;
  let base = job / p.inner / p.chunks * p.length * p.inner + job % p.inner;
  var carry = {{ "bitcast<State>(load_carries(job))" if carried else "identity()" }};
  for (var turn = 0u; turn < p.turns; turn++) {
    let first = ((chunk * p.turns + turn) * p.team + member) * {{ span }}u;
{% for n in range(0, span, width) %}
    let position{{ n }} = min(first + {{ n }}u, p.length - {{ width }}u);
    let unit{{ n }} = (base + {{ ("(p.length - %du - position%d)" % (width, n)) if reverse else "position%d" % n }} * p.inner) / {{ width }}u;
    let loaded{{ n }} = {{ io.load(x, "unit%d" % n, lifts) }};
{% endfor %}
    let sum0 = identity();
{% for k in range(span) %}
{% set l = k % width %}
{% set state = io.state(x, lifts, "loaded%d" % (k - l), width - 1 - l if reverse else l, "0u") %}
    let sum{{ k + 1 }} = merge(sum{{ k }}, select(identity(), {{ state }}, first + {{ k - l }}u < p.length));
{% endfor %}
    var so_far = sum{{ span }};
    var before = carry;
{% if in_teams %}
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
{% for n in range(0, span if scans else 0, width) %}
    if is_live && first + {{ n }}u < p.length {
{% for l in range(width) %}
      let out{{ width - 1 - l if reverse else l }} = merge(before, sum{{ n + l + (0 if exclusive else 1) }});
{% endfor %}
      {{ io.store(y, "unit%d" % n, "finish(out%d)") if finishes else io.emit(False, "unit%d" % n, "out0") }}
    }
{% endfor %}
  }
{% if not scans %}
  if is_live && member == 0u { {{ io.emit(False, "job", "carry") }} }
{% endif %}
}

{% include "fold.wgsl" %}

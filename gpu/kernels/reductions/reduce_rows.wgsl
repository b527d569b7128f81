{% from "fold_states.wgsl" import load_input, merge_lanes, state_of, write_state %}
// Folds each chunk of each row. A team shares a chunk.
fn run(thread: u32, local: u32) {
  let chunk = thread >> countTrailingZeros(p.team);
  let member = thread & (p.team - 1u);
  let row_start = chunk / p.chunks * p.length;
  let start = row_start + chunk % p.chunks * p.chunk_length;
  let end = select(start, min(start + p.chunk_length, row_start + p.length), thread < p.threads);
  var state = identity();
  // Loads are whole vectors wherever the chunk begins, {{ unroll }} at a time to keep memory busy.
  for (var unit = start / {{ width }}u + member; unit * {{ width }}u < end; unit += {{ unroll }}u * p.team) {
{% for n in range(unroll) %}
    let first{{ n }} = (unit + {{ n }}u * p.team) * {{ width }}u;
    let at{{ n }} = min(first{{ n }}, end - 1u) / {{ width }}u;
    let loaded{{ n }} = {{ load_input(x, lifts, "at%d" % n) }};
{% endfor %}
{% for n in range(unroll) %}
{% set position %}first{{ n }} - row_start{% endset %}
{% if aligned %}
    if first{{ n }} < end {
      {{ merge_lanes(x, lifts, "loaded%d" % n, position, width) | indent(6) }}
    }
{% else %}
    // A lane before `start` wraps to a large number, so one comparison finds both ends.
{% for k in range(width) %}
    if first{{ n }} + {{ k }}u - start < end - start {
      state = merge(state, {{ state_of(x, lifts, "loaded%d" % n, k, "%s + %du" % (position, k)) }});
    }
{% endfor %}
{% endif %}
{% endfor %}
  }
  state = merge_team(state, local);
  if member == 0u && thread < p.threads { {{ write_state(finishes, "chunk", "state") }} }
}

{% include "team.wgsl" %}
{% include "fold.wgsl" %}

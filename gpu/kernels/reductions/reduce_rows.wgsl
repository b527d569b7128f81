{% import "fold_io.wgsl" as io %}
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
    let loaded{{ n }} = {{ io.load(x, "min(first%d, end - 1u) / %du" % (n, width), lifts) }};
{% endfor %}
{% for n in range(unroll) %}
{% set position = "first%d - row_start" % n %}
{% if aligned %}
    if first{{ n }} < end { state = merge(state, {{ io.tree(x, lifts, "loaded%d" % n, position, width) }}); }
{% else %}
{% for l in range(width) %}
    if first{{ n }} + {{ l }}u - start < end - start { state = merge(state, {{ io.state(x, lifts, "loaded%d" % n, l, "%s + %du" % (position, l)) }}); }
{% endfor %}
{% endif %}
{% endfor %}
  }
  state = merge_team(state, local);
  if member == 0u && thread < p.threads { {{ io.emit(finishes, "chunk", "state") }} }
}

{% include "team.wgsl" %}
{% include "fold.wgsl" %}

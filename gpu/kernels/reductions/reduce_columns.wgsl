{% from "fold_states.wgsl" import load_input, state_of, write_state %}
{% from "lanes.wgsl" import store %}
// Folds the middle axis of [outer, length, inner], in {{ width }} neighbouring columns for each invocation.
// A chunk is every p.chunks-th row, so that neighbouring chunks read neighbouring memory. A row has p.units loads.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let line = thread / p.units;
  let base = line / p.chunks * p.length * p.units + thread % p.units;
{% for k in range(width) %}
  var state{{ k }} = identity();
{% endfor %}
  for (var row = line % p.chunks; row < p.length; row += {{ unroll }}u * p.chunks) {
{% for n in range(unroll) %}
    let row{{ n }} = row + {{ n }}u * p.chunks;
    let at{{ n }} = base + min(row{{ n }}, p.length - 1u) * p.units;
    let loaded{{ n }} = {{ load_input(x, lifts, "at%d" % n) }};
{% endfor %}
{% for n in range(unroll) %}
    if row{{ n }} < p.length {
{% for k in range(width) %}
      state{{ k }} = merge(state{{ k }}, {{ state_of(x, lifts, "loaded%d" % n, k, "row%d" % n) }});
{% endfor %}
    }
{% endfor %}
  }
{% if finishes and y.lanes > 1 %}
  {{ store(y, "thread", "finish(state%d)") }}
{% else %}
{% for k in range(width) %}
  {{ write_state(finishes, "thread * %du + %du" % (width, k), "state%d" % k) }}
{% endfor %}
{% endif %}
}

{% include "fold.wgsl" %}

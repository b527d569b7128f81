{% import "fold_io.wgsl" as io %}
// Folds every p.chunks-th element of {{ width }} neighbouring columns, so that neighbours read neighbouring memory.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let line = thread / p.units;
  let base = line / p.chunks * p.length * p.units + thread % p.units;
{% for l in range(width) %}
  var state{{ l }} = identity();
{% endfor %}
  for (var row = line % p.chunks; row < p.length; row += {{ unroll }}u * p.chunks) {
{% for n in range(unroll) %}
    let row{{ n }} = row + {{ n }}u * p.chunks;
    let loaded{{ n }} = {{ io.load(x, "base + min(row%d, p.length - 1u) * p.units" % n, lifts) }};
{% endfor %}
{% for n in range(unroll) %}
    if row{{ n }} < p.length {
{% for l in range(width) %}
      state{{ l }} = merge(state{{ l }}, {{ io.state(x, lifts, "loaded%d" % n, l, "row%d" % n) }});
{% endfor %}
    }
{% endfor %}
  }
{% if finishes and y.lanes > 1 %}
  {{ io.store(y, "thread", "finish(state%d)") }}
{% else %}
{% for l in range(width) %}
  {{ io.emit(finishes, "thread * %du + %du" % (width, l), "state%d" % l) }}
{% endfor %}
{% endif %}
}

{% include "fold.wgsl" %}

{% import "fold_io.wgsl" as io %}
// A merge sort that keeps only the best p.k of each run. A run covers p.covered positions of a line, and has room
// for p.room States. Each invocation finds the place of one State; no two of them tie.
fn source(line: u32, position: u32) -> u32 { return (line / p.inner * p.length + position) * p.inner + line % p.inner; }

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% if step == "fetch" %}
  let line = thread / p.inner / p.k * p.inner + thread % p.inner;
  let index = finish(bitcast<State>(load_sorted(line * p.k + thread / p.inner % p.k)));
  put_y(thread, bits_x(source(line, index.x)));
  put_indices(thread, index);
{% elif step == "sort" %}
  // The first runs are sorted in registers, by a fixed network of exchanges.
  let line = thread / p.runs;
  let first = thread % p.runs * {{ covered }}u;
  let base = source(line, 0u);
{% for n in range(0, covered, x.lanes) %}
  let loaded{{ n }} = {{ io.load(x, "(base + min(first + %du, p.length - 1u) * p.inner) / %du" % (n, x.lanes)) }};
{% for l in range(x.lanes) %}
  var s{{ n + l }} = select(identity(), {{ io.state(x, "x", "loaded%d" % n, l, "first + %du" % (n + l)) }}, first + {{ n }}u < p.length);
{% endfor %}
{% endfor %}
{% for a, b in exchanges %}
  { let swaps = precedes(s{{ b }}, s{{ a }}); let kept = s{{ a }}; s{{ a }} = select(kept, s{{ b }}, swaps); s{{ b }} = select(s{{ b }}, kept, swaps); }
{% endfor %}
{% for n in range(covered) %}
  if {{ n }}u < p.room { store_y(thread * p.room + {{ n }}u, s{{ n }}); }
{% endfor %}
{% else %}
  let own_run = thread / p.room % p.runs;
  let line = thread / p.room / p.runs;
  var place = thread % p.room;
  if own_run * p.covered + place >= p.length { return; }
  let own = load_sorted(thread);
  let first = own_run / {{ fan }}u * {{ fan }}u;
  for (var other = first; other < min(first + {{ fan }}u, p.runs) && place < p.k; other++) {
    if other == own_run { continue; }
    let start = (line * p.runs + other) * p.room;
    var low = 0u;
    var high = min(min(p.room, p.length - other * p.covered), p.k - place);
    while low < high {
      let middle = (low + high) / 2u;
      if precedes(load_sorted(start + middle), own) { low = middle + 1u; } else { high = middle; }
    }
    place += low;
  }
  if place < p.k { store_y((line * p.merged_runs + own_run / {{ fan }}u) * p.merged_room + place, own); }
{% endif %}
}

{% include "fold.wgsl" %}

{% from "lanes.wgsl" import lane, load %}
// A merge sort that keeps only the best p.k of each run. A run covers p.covered positions of a line, and has room
// for p.room States. A State includes its position, so no two of them tie.

// Where an element of a line lies in x.
fn source(line: u32, position: u32) -> u32 { return (line / p.inner * p.length + position) * p.inner + line % p.inner; }

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% if step == "sort" %}
  // The first step. Each invocation sorts one run in registers, by a fixed network of exchanges.
  let line = thread / p.runs;
  let first = thread % p.runs * {{ covered }}u;
  let base = source(line, 0u);
{% for n in range(0, covered, x.lanes) %}
  let at{{ n }} = (base + min(first + {{ n }}u, p.length - 1u) * p.inner) / {{ x.lanes }}u;
  let loaded{{ n }} = {{ load(x, "at%d" % n) }};
{% for k in range(x.lanes) %}
  var state{{ n + k }} = select(identity(), lift({{ lane(x, "loaded%d" % n, k) }}, first + {{ n + k }}u), first + {{ n }}u < p.length);
{% endfor %}
{% endfor %}
{% for front, back in exchanges %}
  {
    let swaps = precedes(state{{ back }}, state{{ front }});
    let kept = state{{ front }};
    state{{ front }} = select(kept, state{{ back }}, swaps);
    state{{ back }} = select(state{{ back }}, kept, swaps);
  }
{% endfor %}
{% for n in range(covered) %}
  if {{ n }}u < p.room { store_y(thread * p.room + {{ n }}u, state{{ n }}); }
{% endfor %}
{% elif step == "merge" %}
  // Merges {{ fan }} runs. Each invocation finds the place of one State: its place in its own run, plus the number
  // of States that precede it in each of the others, which a binary search finds.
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
{% else %}
  // The last step. The values are fetched from x, because a key does not keep a NaN's bits or a zero's sign.
  let line = thread / p.inner / p.k * p.inner + thread % p.inner;
  let index = finish(bitcast<State>(load_sorted(line * p.k + thread / p.inner % p.k)));
  put_y(thread, bits_x(source(line, index.x)));
  put_indices(thread, index);
{% endif %}
}

{% include "fold.wgsl" %}

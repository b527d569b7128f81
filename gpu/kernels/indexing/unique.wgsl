{# Planned by unique.py. #}
{% set lifts, finishes = "", False %}
// `sorted` holds lines of p.count States in ascending order. Equal elements lie in the order of their positions.
fn position_at(place: u32) -> u32 { return finish(load_sorted(place)).x; }

// The place of the first element of the line that equals the one at `place`, or the place after the last.
fn end_of_run(place: u32, is_far_end: bool) -> u32 {
  // A State begins with its inverted position, so this one comes before all equal elements, or after them.
  var probe = load_sorted(place);
  probe.x = select(0xffffffffu, 0u, is_far_end);
  var low = place - place % p.count;
  var high = low + p.count;
  while low < high {
    let middle = low + (high - low) / 2u;
    if precedes(load_sorted(middle), probe) { low = middle + 1u; } else { high = middle; }
  }
  return low;
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% if step == "rank" %}
  // Each line is a column. Of the two words of a new element, the earlier column's rank is the high one.
  let column = thread / p.count;
  let pair = position_at(thread) * ((p.columns + 1u) / 2u) + column / 2u;
  set_ranks(2u * pair + 1u - column % 2u, end_of_run(thread, false) % p.count);
  if column % 2u == 0u && column + 1u == p.columns { set_ranks(2u * pair, 0u); }
{% elif step == "mark" %}
  // The marks lie in the order of the output: that of the values, or that of the positions.
  if thread == p.count {
    set_marks(thread, 0u);
    return;
  }
  set_marks({{ "thread" if is_sorted else "position_at(thread)" }}, u32(end_of_run(thread, false) == thread));
{% else %}
  let first = end_of_run(thread, false);
  let number = get_numbers({{ "first" if is_sorted else "position_at(first)" }});
{% if inverse_indices is defined %}
  put_inverse_indices(position_at(thread), vec2(number, 0u));
{% endif %}
  if thread != first { return; }
  put_indices(number, vec2(position_at(first), 0u));
{% if counts is defined %}
  put_counts(number, vec2(end_of_run(thread, true) - first, 0u));
{% endif %}
{% endif %}
}

{% include "fold.wgsl" %}

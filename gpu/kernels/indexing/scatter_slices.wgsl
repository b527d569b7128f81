{% import "fold_io.wgsl" as io %}
// Writes updates over a copy of the data. `marks` has a word for each slice, which names a slot, counted from 1.
{% if step == "fold" %}
// About one slot in 256 is a leader of level 1, one in 65,536 of level 2, and so on, by a hash so that no
// pattern of indices avoids them.
fn is_leader(slot: u32) -> bool {
  var hash = slot * 0x9e3779b1u;
  hash = (hash ^ (hash >> 15u)) * 0x2c1b3c6du;
  return {{ "false" if finishes else "(hash ^ (hash >> 13u)) * 0x297a2d39u < p.leaders_below" }};
}
{% set update = io.state(updates, "updates" if is_first else "", io.load(updates, "%s", is_first), 0, "0u") %}
{% endif %}
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% if step == "clear_all" %}
  store_marks(thread, vec4(0u));
{% elif step == "clear" %}
  store_marks(slice_of(thread), 0u);
{% elif step == "claim" %}
  // Of duplicates, the last wins.
  raise_marks(slice_of(thread), thread + 1u);
{% elif step == "link" %}
  // The slots of a slice form a list, whose head is the slice's mark.
  let slice = slice_of(thread);
{% set per_page = marks.page_bytes // 4 %}
{% for page in range(marks.pages) %}
  if slice / {{ per_page }}u == {{ page }}u { store_next(thread, atomicExchange(&marks_{{ page }}[slice % {{ per_page }}u], thread + 1u)); }
{% endfor %}
{% else %}
  let slot = {{ "thread / p.pieces" if is_cut else "thread" }};
  let piece = thread - slot * p.pieces;
  let slice = slice_of(slot);
  let is_head = load_marks(slice) == slot + 1u;
  let at = slice * p.pieces + piece;
{% if step == "replace" %}
  if is_head { {{ "put" if y.lanes == 1 else "store" }}_y(at, {{ io.load(updates, "thread") }}); }
{% else %}
  // Heads and leaders fold their part of a list, up to the next leader. That leaves a shorter list for the next level.
  if !is_head && !is_leader(slot + 1u) { return; }
  var state = {{ update % "thread" }};
  var following = load_next(slot);
  while following != 0u && !is_leader(following) {
    state = merge(state, {{ update % "(following - 1u) * p.pieces + piece" }});
    following = load_next(following - 1u);
  }
{% if finishes %}
  put_y(at, finish(merge(lift(bits_y(at), 0u), state)));
{% else %}
  store_y(thread, bitcast<Words>(state));
  if piece == 0u { store_shortened(slot, following); }
{% endif %}
{% endif %}
{% endif %}
}

{% include "addressing.wgsl" %}
{% if step == "fold" %}
{% include "fold.wgsl" %}
{% endif %}

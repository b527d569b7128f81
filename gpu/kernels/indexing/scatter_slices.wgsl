{# Planned by scatter.py. The steps are "clear" or "clear_all", and then either "claim" and "replace", or, for a
   reduction, "link" and one "fold" for each level. #}
{% from "lanes.wgsl" import load %}
{# The State of the update at `index`. After the first level, `updates` holds States. #}
{% macro update(index) %}
{% if is_first %}
lift(bits_updates({{ index }}), 0u)
{%- else %}
bitcast<State>(load_updates({{ index }}))
{%- endif %}
{% endmacro %}
// Writes updates over a copy of the data. `marks` has a word for each slice, which names a slot, counted from 1.
{% if step == "fold" %}
// About one slot in 256 is a leader of level 1, one in 65,536 of level 2, and so on. A hash picks them, so that no
// pattern of indices avoids them. The last level has none.
fn is_leader(slot: u32) -> bool {
  var hash = slot * 0x9e3779b1u;
  hash = (hash ^ (hash >> 15u)) * 0x2c1b3c6du;
{% if finishes %}
  return false;
{% else %}
  return (hash ^ (hash >> 13u)) * 0x297a2d39u < p.leaders_below;
{% endif %}
}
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
  if slice / {{ per_page }}u == {{ page }}u {
    store_next(thread, atomicExchange(&marks_{{ page }}[slice % {{ per_page }}u], thread + 1u));
  }
{% endfor %}
{% else %}
  let slot = {{ "thread / p.pieces" if is_cut else "thread" }};
  let piece = thread - slot * p.pieces;
  let slice = slice_of(slot);
  let is_head = load_marks(slice) == slot + 1u;
  let at = slice * p.pieces + piece;
{% if step == "replace" %}
  if is_head { {{ "put_y" if y.lanes == 1 else "store_y" }}(at, {{ load(updates, "thread") }}); }
{% else %}
  // Heads and leaders fold their part of a list, up to the next leader. That leaves a shorter list for the next level.
  if !is_head && !is_leader(slot + 1u) { return; }
  var state = {{ update("thread") }};
  var following = load_next(slot);
  while following != 0u && !is_leader(following) {
    state = merge(state, {{ update("(following - 1u) * p.pieces + piece") }});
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

{% from "lanes.wgsl" import load %}
{% if marks is defined %}
// The last step of a scatter: a slice comes from the slot that has marked it, if any has.
fn fetch(i: u32) -> {{ x.unit }} {
  let slice = {{ "i / p.pieces" if is_cut else "i" }};
  let mark = load_marks(slice);
  if mark == 0u { return {{ load(x, "i") }}; }
  return {{ load(updates, "i + (mark - 1u - slice) * p.pieces") }};
}
{% else %}
fn fetch(i: u32) -> {{ x.unit }} { return {{ load(x, "piece_of(i)") }}; }

{% include "addressing.wgsl" %}
{% endif %}

{% include "sweep.wgsl" %}

{% from "lanes.wgsl" import load, store %}
// Each invocation fetches {{ count }} pieces, and stores them as one.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% for n in range(count) %}
  let piece{{ n }} = fetch(min(thread * {{ count }}u + {{ n }}u, p.last));
{% endfor %}
{% if x.itemsize == 4 %}
  store_y(thread, vec4(
{% for n in range(count) %}
    piece{{ n }},
{% endfor %}
  ));
{% else %}
  {{ store(y, "thread", "piece%d") }}
{% endif %}
}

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

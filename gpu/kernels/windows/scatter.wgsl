{% import "lanes.wgsl" as pack %}
// A scatter in which the last of duplicate indices wins on every device: each output first learns the
// highest position that points to it, then fetches that element.
fn run(thread: u32, local: u32) {
  if thread >= p.threads || load_needed(0u) == 0u { return; }
  for (var i = thread; i < p.count; i += p.threads) {
{% if step == "clear" %}
    store_winners(i, vec4(0u));
{% elif step == "claim" %}
    let index = bits_indices(i);
    if index.y == 0u && index.x < p.outputs { raise_winners(index.x, i + 1u); }
{% else %}
{% for l in range(y.lanes) %}
    let winner{{ l }} = get_winners(i * {{ y.lanes }}u + {{ l }}u);
    let out{{ l }} = select({{ x.bits }}(), bits_x(max(winner{{ l }}, 1u) - 1u), winner{{ l }} != 0u);
{% endfor %}
    store_y(i, {{ "out0" if y.lanes == 1 else pack.unit(y, "out%d") }});
{% endif %}
  }
}

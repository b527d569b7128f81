{% from "lanes.wgsl" import packed_unit %}
// MaxUnpool for any indices, as a scatter in which the last of duplicate indices wins on every device. `winners` is
// cleared, then each output learns the highest position that points to it (counted from 1), and then it fetches
// that element. All three steps do nothing unless `needed` is set.
fn run(thread: u32, local: u32) {
  if thread >= p.threads || load_needed(0u) == 0u { return; }
  for (var i = thread; i < p.count; i += p.threads) {
{% if step == "clear" %}
    store_winners(i, vec4(0u));
{% elif step == "claim" %}
    let index = bits_indices(i);
    if index.y == 0u && index.x < p.outputs { raise_winners(index.x, i + 1u); }
{% else %}
{% for k in range(y.lanes) %}
    let winner{{ k }} = get_winners(i * {{ y.lanes }}u + {{ k }}u);
    let out{{ k }} = select({{ x.bits }}(), bits_x(max(winner{{ k }}, 1u) - 1u), winner{{ k }} != 0u);
{% endfor %}
{% if y.lanes == 1 %}
    store_y(i, out0);
{% else %}
    store_y(i, {{ packed_unit(y, "out%d") }});
{% endif %}
{% endif %}
  }
}

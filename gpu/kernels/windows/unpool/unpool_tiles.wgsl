{% from "lanes.wgsl" import packed_unit %}
// MaxUnpool when each index lies in its own tile of the output, as MaxPool's do: an invocation writes a
// whole tile, so the output is written once. Any other index sets `strays`, and scatter.wgsl takes over.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let index = bits_indices(thread);
  let value = bits_x(thread);
  var rest = thread;
  var corner = 0u;
{% for axis in range(rank - 1, 0, -1) %}
  corner += rest % p.length{{ axis }} * p.tile_step{{ axis }};
  rest /= p.length{{ axis }};
{% endfor %}
  corner += rest * p.tile_step0;
  var placed = false;
{% for piece in range(pieces) %}
  {
    let at = corner + p.piece{{ piece }};
    // The lane of this piece that the index points to. It is large if the index points elsewhere.
    let lane = select(0xffffffffu, index.x - at, index.y == 0u);
    placed |= lane < {{ y.lanes }}u;
{% if y.lanes == 1 %}
    put_y(at, select({{ x.bits }}(), value, lane == 0u));
{% else %}
    store_y(at / {{ y.lanes }}u, {{ packed_unit(y, "select(0u, value, lane == %du)") }});
{% endif %}
  }
{% endfor %}
  if !placed { store_strays(0u, 1u); }
}

{% import "fold_io.wgsl" as io %}
// The slice that a slot points to. The indices are known to be in range, so their low words say all.
fn slice_of(slot: u32) -> u32 {
  var slice = {{ io.offset(grid, "grid", "slot") }};
  let first = slot{{ " % p.tuples" if repeats }} * {{ depth }}u;
{% for n in range(depth) %}
  let index{{ n }} = bits_indices(first + {{ n }}u){{ ".x" if indices.itemsize == 8 }};
  slice += (index{{ n }} + select(0u, p.length{{ n }}, index{{ n }} >= 0x80000000u)) * p.stride{{ n }};
{% endfor %}
  return slice;
}

// Where the i-th piece of the slots lies in the data. A slice has p.pieces of them.
fn piece_of(i: u32) -> u32 { return {{ "slice_of(i / p.pieces) * p.pieces + i % p.pieces" if is_cut else "slice_of(i)" }}; }


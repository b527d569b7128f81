{# Planned by addressing.py. A slot is a place in the grid of index tuples, and points to one slice of the data. #}
{% from "index_runs.wgsl" import offset %}
// The slice that a slot points to. The indices are known to be in range, so their low words are enough.
fn slice_of(slot: u32) -> u32 {
  var slice = {{ offset(grid, "grid", "slot") }};
{% if repeats %}
  let first = slot % p.tuples * {{ depth }}u;
{% else %}
  let first = slot * {{ depth }}u;
{% endif %}
{% for n in range(depth) %}
  let index{{ n }} = bits_indices(first + {{ n }}u){% if indices.itemsize == 8 %}.x{% endif %};
  // A negative index counts from the end.
  slice += (index{{ n }} + select(0u, p.length{{ n }}, index{{ n }} >= 0x80000000u)) * p.stride{{ n }};
{% endfor %}
  return slice;
}

// Slices are moved in p.pieces pieces each. This is where the i-th piece of all the slots lies in the data.
fn piece_of(i: u32) -> u32 {
{% if is_cut %}
  return slice_of(i / p.pieces) * p.pieces + i % p.pieces;
{% else %}
  return slice_of(i);
{% endif %}
}


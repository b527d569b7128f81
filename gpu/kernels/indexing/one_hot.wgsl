{% from "lanes.wgsl" import store %}
// The class that the i-th index names. For an index that is out of range, it is p.depth or more.
fn class_of(i: u32) -> u32 {
  const NONE = 0x7fffffff;
  let bits = bits_indices(min(i, p.last));
{% if indices.dtype == "float64" %}
  // Truncate, from the 32 leading digits. Below 1, the exponent wraps to a large number.
  let exponent = ((bits.y >> 20u) & 0x7ffu) - 1023u;
  let digits = 0x80000000u | (bits.y << 11u) | (bits.x >> 21u);
  let whole = select(i32(digits >> (31u - exponent)), 0, exponent >= 0x80000000u);
  let truncated = select(whole, -whole, bits.y >= 0x80000000u);
  let index = select(truncated, NONE, bitcast<i32>(exponent) > 30);
{% elif indices.number == "f32" %}
  const BITS_OF_2_TO_THE_31 = 0x4f000000u;
  let number = decode_indices(bits);
  let index = select(NONE, i32(number), (bitcast<u32>(number) & 0x7fffffffu) < BITS_OF_2_TO_THE_31);
{% elif indices.dtype == "int64" %}
  let index = select(NONE, bitcast<i32>(bits.x), bitcast<i32>(bits.y) == (bitcast<i32>(bits.x) >> 31u));
{% elif indices.dtype == "uint64" %}
  let index = select(NONE, bitcast<i32>(bits.x), bits.y == 0u && bits.x < 0x80000000u);
{% elif indices.number == "i32" %}
  let index = decode_indices(bits);
{% else %}
  let index = i32(min(bits, 0x7fffffffu));
{% endif %}
{% if wraps %}
  return bitcast<u32>(index) + select(0u, p.depth, index < 0);
{% else %}
  return bitcast<u32>(index);
{% endif %}
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let off = bits_values(0u);
  let on = bits_values(1u);
  let first = thread * {{ y.lanes }}u;
  // The output is [outer, own, inner], where `own` is the class that an element stands for.
  var inner = first % p.inner;
  var own = first / p.inner % p.depth;
  var outer = first / p.inner / p.depth;
{% for k in range(y.lanes) %}
  let out{{ k }} = select(off, on, class_of(outer * p.inner + inner) == own);
{% if not loop.last %}
  inner++;
  if inner == p.inner { inner = 0u; own++; }
  if own == p.depth { own = 0u; outer++; }
{% endif %}
{% endfor %}
  {{ store(y, "thread", "out%d") }}
}

{% import "fold_io.wgsl" as io %}
// The class that an index names, or one beyond p.depth.
fn class_of(i: u32) -> u32 {
  const NONE = 0x7fffffff;
  let bits = bits_indices(min(i, p.last));
{% if indices.dtype == "float64" %}
  let exponent = ((bits.y >> 20u) & 0x7ffu) - 1023u;
  let digits = 0x80000000u | (bits.y << 11u) | (bits.x >> 21u);
  let whole = select(i32(digits >> (31u - exponent)), 0, exponent >= 0x80000000u);
  let index = select(select(whole, -whole, bits.y >= 0x80000000u), NONE, bitcast<i32>(exponent) > 30);
{% elif indices.number == "f32" %}
  let number = decode_indices(bits);
  let index = select(NONE, i32(number), (bitcast<u32>(number) & 0x7fffffffu) < 0x4f000000u);
{% elif indices.dtype == "int64" %}
  let index = select(NONE, bitcast<i32>(bits.x), bitcast<i32>(bits.y) == (bitcast<i32>(bits.x) >> 31u));
{% elif indices.dtype == "uint64" %}
  let index = select(NONE, bitcast<i32>(bits.x), bits.y == 0u && bits.x < 0x80000000u);
{% else %}
  let index = {{ "decode_indices(bits)" if indices.number == "i32" else "i32(min(bits, 0x7fffffffu))" }};
{% endif %}
  return bitcast<u32>(index){{ " + select(0u, p.depth, index < 0)" if wraps }};
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let off = bits_values(0u);
  let on = bits_values(1u);
  let first = thread * {{ y.lanes }}u;
  var inner = first % p.inner;
  var own = first / p.inner % p.depth;
  var outer = first / p.inner / p.depth;
{% for l in range(y.lanes) %}
  let out{{ l }} = select(off, on, class_of(outer * p.inner + inner) == own);
{% if not loop.last %}
  inner++;
  if inner == p.inner { inner = 0u; own++; }
  if own == p.depth { own = 0u; outer++; }
{% endif %}
{% endfor %}
  {{ io.store(y, "thread", "out%d") }}
}

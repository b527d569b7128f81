// The maximum of each chunk of each row. Elements are compared as integer keys, because float `max`
// may flush subnormals and differs between drivers on NaN.
{% set wide = x.itemsize == 8 %}
alias Key = {{ x.bits }};
// Keys order like the numbers once minus infinity is moved to 0, which wraps every NaN to the top.
{% if wide %}
fn to_key(bits: Key) -> Key {
  let k = bits ^ select(vec2(0u, 0x80000000u), vec2(0xffffffffu), bits.y >= 0x80000000u);
  let key = vec2(k.x + 1u, k.y - 0x100000u + u32(k.x == 0xffffffffu));
  return {{ "select(key, Key(), key.y > 0xffe00000u || (key.y == 0xffe00000u && key.x > 1u))" if skips_nan else "key" }};
}
fn from_key(key: Key) -> Key {
  let k = vec2(key.x - 1u, key.y + 0x100000u - u32(key.x == 0u));
  return k ^ select(vec2(0xffffffffu), vec2(0u, 0x80000000u), k.y >= 0x80000000u);
}
fn larger(a: Key, b: Key) -> Key { return select(a, b, b.y > a.y || (b.y == a.y && b.x > a.x)); }
{% else %}
{% set spare = 32 - 8 * x.itemsize %}
const LOWEST = {{ {"float32": "0x007fffffu", "float16": "0x03ffffffu", "bfloat16": "0x007fffffu"}[x.dtype] }};
fn to_key(bits: u32) -> Key {
  let high = bits << {{ spare }}u;
  let key = (high ^ (bitcast<u32>(bitcast<i32>(high) >> 31u) | 0x80000000u)) - LOWEST;
  return {{ "select(key, 0u, key > ~LOWEST - LOWEST)" if skips_nan else "key" }};
}
fn from_key(key: Key) -> u32 {
  let k = key + LOWEST;
  return (k ^ select(0xffffffffu, 0x80000000u, k >= 0x80000000u)) >> {{ spare }}u;
}
fn larger(a: Key, b: Key) -> Key { return max(a, b); }
{% endif %}

var<workgroup> partial: array<Key, WORKGROUP_SIZE>;

fn run(thread: u32, local: u32) {
  // A team of p.team neighbouring invocations shares a chunk.
  let chunk = thread / p.team;
  let member = thread % p.team;
  let row_start = chunk / p.chunks * p.length;
  let start = row_start + chunk % p.chunks * p.chunk_length;
  let end = select(start, min(start + p.chunk_length, row_start + p.length), thread < p.threads);
  var best = Key();
  // Loads are whole vectors wherever the chunk begins, {{ unroll }} at a time to keep memory busy.
  for (var unit = start / {{ x.lanes }}u + member; unit * {{ x.lanes }}u < end; unit += {{ unroll }}u * p.team) {
{% for n in range(unroll) %}
    let unit{{ n }} = min(unit + {{ n }}u * p.team, (end - 1u) / {{ x.lanes }}u);
    let loaded{{ n }} = load_x(unit{{ n }});
{% endfor %}
{% for n in range(unroll) %}
{% for l in range(x.lanes) %}
    if unit{{ n }} * {{ x.lanes }}u + {{ l }}u - start < end - start { best = larger(best, to_key({{ "loaded%d" % n if wide else "lane_x(loaded%d, %du)" % (n, l) }})); }
{% endfor %}
{% endfor %}
  }
  partial[local] = best;
  for (var reach = p.team / 2u; reach > 0u; reach /= 2u) {
    workgroupBarrier();
    if member < reach {
      best = larger(best, partial[local + reach]);
      partial[local] = best;
    }
  }
  if member == 0u && thread < p.threads { put_y(chunk, from_key(best)); }
}

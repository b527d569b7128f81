// Floats as integer keys, because float `max` may flush subnormals and differs between drivers on NaN.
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

// Elements are compared as unsigned keys, because float `max` may flush subnormals and differs between
// drivers on NaN. The best element has the highest key, and the worst possible one has key 0.
{% set ranks = fold.kind == "rank" %}
{% set turned = "~" if fold.order == "ascending" or (fold.order == "smallest" and not fold.is_float) else "" %}
{% set sign = "0x80000000u" if (fold.order == "smallest" and fold.is_float) or fold.is_signed else "0u" %}
{% if fold.bits == 64 %}
alias Key = vec2<u32>;
fn beats(a: Key, b: Key) -> bool { return less_unsigned64(b, a); }
{% if fold.is_float %}
// Keys order like the numbers once minus infinity is moved to 0, which wraps every NaN to the top.
const LOWEST = vec2(0xffffffffu, 0xfffffu);
const INFINITE = vec2(1u, 0xffe00000u);
fn to_key(bits: Key) -> Key {
  var high = bits ^ vec2(0u, {{ sign }});
{% if ranks %}
  if is_zero64(high & vec2(0xffffffffu, 0x7fffffffu)) { high = Key(); }
{% endif %}
  var key = subtract64(high ^ select(vec2(0u, 0x80000000u), vec2(0xffffffffu), is_negative64(high)), LOWEST);
{% if ranks or fold.skips_nan %}
  if beats(key, INFINITE) { key = {{ "Key()" if fold.skips_nan else "INFINITE + vec2(1u, 0u)" }}; }
{% endif %}
  return {{ turned }}key;
}
fn from_key(key: Key) -> Key {
  let k = add64(key, LOWEST);
  return k ^ select(vec2(0xffffffffu), vec2(0u, 0x80000000u), is_negative64(k)) ^ vec2(0u, {{ sign }});
}
{% else %}
fn to_key(bits: Key) -> Key { return {{ turned }}(bits ^ vec2(0u, {{ sign }})); }
fn from_key(key: Key) -> Key { return to_key(key); }
{% endif %}
fn better(a: Key, b: Key) -> Key { return select(a, b, beats(b, a)); }
{% else %}
{% set spare = 32 - fold.bits %}
alias Key = u32;
{% if fold.is_float %}
// Keys order like the numbers once minus infinity is moved to 0, which wraps every NaN to the top.
const LOWEST = {{ "0x03ffffffu" if fold.dtype == "float16" else "0x007fffffu" }};
const INFINITE = ~LOWEST - LOWEST;
fn to_key(bits: u32) -> Key {
  var high = (bits << {{ spare }}u) ^ {{ sign }};
{% if ranks %}
  // The two zeros tie, and so do all NaNs.
  high = select(high, 0u, high == 0x80000000u);
{% endif %}
  let key = (high ^ (bitcast<u32>(bitcast<i32>(high) >> 31u) | 0x80000000u)) - LOWEST;
  return {{ turned }}{{ "select(key, 0u, key > INFINITE)" if fold.skips_nan else "min(key, INFINITE + 1u)" if ranks else "key" }};
}
fn from_key(key: Key) -> u32 {
  let k = key + LOWEST;
  return (k ^ select(0xffffffffu, 0x80000000u, k >= 0x80000000u) ^ {{ sign }}) >> {{ spare }}u;
}
{% else %}
fn to_key(bits: u32) -> Key { return {{ turned }}((bits << {{ spare }}u) ^ {{ sign }}); }
fn from_key(key: Key) -> u32 { return (({{ turned }}key ^ {{ sign }}) >> {{ spare }}u){{ " & 1u" if fold.dtype == "bool" }}; }
{% endif %}
fn better(a: Key, b: Key) -> Key { return max(a, b); }
{% endif %}


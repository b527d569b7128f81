// Elements are compared as unsigned keys, because float `max` may flush subnormals and differs between
// drivers on NaN. The best element has the highest key, and the worst possible one has key 0.
{# A key for ranking need not give its element back, so the two zeros share one key, and so do all NaNs. #}
{% set ranks = fold.kind == "rank" %}
{# The order is reversed by inverting the key, or for floats by negating the number, which leaves NaN the best. #}
{% set negates = fold.order == "smallest" and fold.is_float %}
{% set invert = "~" if fold.order != "largest" and not negates else "" %}
{# For a signed integer, flipping the sign bit moves the lowest number to 0. #}
{% set sign = "0x80000000u" if negates or fold.is_signed else "0u" %}
{% if fold.bits == 64 %}
alias Key = vec2<u32>;
fn beats(a: Key, b: Key) -> bool { return less_unsigned64(b, a); }
{% if fold.is_float %}
// Keys order like the numbers once minus infinity is moved to 0, which wraps every NaN to the top.
const LOWEST = vec2(0xffffffffu, 0xfffffu);
const INFINITE = vec2(1u, 0xffe00000u);
fn to_key(bits: Key) -> Key {
  var number = bits ^ vec2(0u, {{ sign }});
{% if ranks %}
  if is_zero64(number & vec2(0xffffffffu, 0x7fffffffu)) { number = Key(); }
{% endif %}
  var key = subtract64(number ^ select(vec2(0u, 0x80000000u), vec2(0xffffffffu), is_negative64(number)), LOWEST);
{% if fold.skips_nan %}
  if beats(key, INFINITE) { key = Key(); }
{% elif ranks %}
  if beats(key, INFINITE) { key = INFINITE + vec2(1u, 0u); }
{% endif %}
  return {{ invert }}key;
}
fn from_key(key: Key) -> Key {
  let k = add64(key, LOWEST);
  return k ^ select(vec2(0xffffffffu), vec2(0u, 0x80000000u), is_negative64(k)) ^ vec2(0u, {{ sign }});
}
{% else %}
fn to_key(bits: Key) -> Key { return {{ invert }}(bits ^ vec2(0u, {{ sign }})); }
fn from_key(key: Key) -> Key { return to_key(key); }
{% endif %}
fn better(a: Key, b: Key) -> Key { return select(a, b, beats(b, a)); }
{% else %}
{# A narrow element goes into the high bits of its key. #}
{% set spare = 32 - fold.bits %}
alias Key = u32;
{% if fold.is_float %}
// Keys order like the numbers once minus infinity is moved to 0, which wraps every NaN to the top.
const LOWEST = {{ "0x03ffffffu" if fold.dtype == "float16" else "0x007fffffu" }};
const INFINITE = ~LOWEST - LOWEST;
fn to_key(bits: u32) -> Key {
  var number = (bits << {{ spare }}u) ^ {{ sign }};
{% if ranks %}
  number = select(number, 0u, number == 0x80000000u);
{% endif %}
  // Inverting a negative number, and setting the sign bit of a positive one, puts them in order.
  let key = (number ^ (bitcast<u32>(bitcast<i32>(number) >> 31u) | 0x80000000u)) - LOWEST;
{% if fold.skips_nan %}
  return {{ invert }}select(key, 0u, key > INFINITE);
{% elif ranks %}
  return {{ invert }}min(key, INFINITE + 1u);
{% else %}
  return {{ invert }}key;
{% endif %}
}
fn from_key(key: Key) -> u32 {
  let k = key + LOWEST;
  return (k ^ select(0xffffffffu, 0x80000000u, k >= 0x80000000u) ^ {{ sign }}) >> {{ spare }}u;
}
{% else %}
fn to_key(bits: u32) -> Key { return {{ invert }}((bits << {{ spare }}u) ^ {{ sign }}); }
fn from_key(key: Key) -> u32 { return (({{ invert }}key ^ {{ sign }}) >> {{ spare }}u){% if fold.dtype == "bool" %} & 1u{% endif %}; }
{% endif %}
fn better(a: Key, b: Key) -> Key { return max(a, b); }
{% endif %}


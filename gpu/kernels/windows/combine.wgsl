{# What a window's elements become: `value` of each, `combine`d from Value(), and then `result`. #}
{% if kind == "max" %}
{% if x.itemsize == 8 %}
{% include "int64.wgsl" +%}
{% endif %}
{% include "order_keys.wgsl" +%}
alias Value = Key;
fn value(bits: {{ x.bits }}) -> Value { return to_key(bits); }
fn combine(a: Value, b: Value) -> Value { return better(a, b); }
fn result(best: Value) -> {{ x.bits }} { return from_key(best); }
{% else %}
alias Value = f32;
fn value(bits: u32) -> Value {
{% if kind == "norm" %}
  let base = abs(decode_x(bits));
  var raised = base;
{% for digit in "{:b}".format(power)[1:] %}
  raised *= raised{{ " * base" if digit == "1" }};
{% endfor %}
  return raised;
{% else %}
  return decode_x(bits);
{% endif %}
}
fn combine(a: Value, b: Value) -> Value { return a + b; }
{% if y is defined and kind == "average" %}
fn result(sum: Value, count: u32) -> u32 {
  let nan = 0x7fc00000u;
  return encode_y(bitcast<f32>(select(bitcast<u32>(sum / f32(count)), nan, count == 0u)));
}
// How many taps of a window that starts at `origin` lie from `low` up to `high`.
fn counted(origin: u32, kernel: u32, dilation: u32, low: i32, high: i32) -> u32 {
  let skipped = (u32(max(low - i32(origin), 0)) + dilation - 1u) / dilation;
  let reached = min((u32(max(high - i32(origin), 0)) + dilation - 1u) / dilation, kernel);
  return reached - min(skipped, reached);
}
{% elif y is defined and kind == "norm" and power > 1 %}
fn result(sum: Value) -> u32 {
  // WGSL's functions promise nothing for zero, infinity and NaN, each of which is its own root.
  let is_ordinary = (bitcast<u32>(sum) & 0x7fffffffu) - 1u < 0x7f7fffffu;
  return encode_y(select(sum, {{ "sqrt(sum)" if power == 2 else "exp2(log2(sum) * %r)" % (1 / power) }}, is_ordinary));
}
{% elif y is defined %}
fn result(sum: Value) -> u32 { return encode_y(sum); }
{% endif %}
{% endif %}

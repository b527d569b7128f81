{# The arithmetic of a Combiner (combiner.py). A window starts from Value(), which changes nothing:
     value(bits) -> Value      one element
     combine(a, b) -> Value
     result(Value) -> bits     an element of y; an average also takes the count #}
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
  // Square and multiply, for each binary digit of the power after the first.
{% for digit in "{:b}".format(power)[1:] %}
{% if digit == "1" %}
  raised *= raised * base;
{% else %}
  raised *= raised;
{% endif %}
{% endfor %}
  return raised;
{% else %}
  return decode_x(bits);
{% endif %}
}
fn combine(a: Value, b: Value) -> Value { return a + b; }
{% if y is defined and kind == "average" %}
fn result(sum: Value, count: u32) -> u32 {
  // WGSL does not promise that 0 / 0 is NaN.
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
{% if power == 2 %}
  return encode_y(select(sum, sqrt(sum), is_ordinary));
{% else %}
  return encode_y(select(sum, exp2(log2(sum) * {{ 1 / power }}), is_ordinary));
{% endif %}
}
{% elif y is defined %}
fn result(sum: Value) -> u32 { return encode_y(sum); }
{% endif %}
{% endif %}

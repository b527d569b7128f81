{# Sums of weight times element, from view x to view y, in the arithmetic that arithmetic.py chose.
     widen(bits) -> Value                        an element of x
     add_tap(Sum, Weight, Value) -> Sum          adds one product
     settle(Sum) -> Value                        a finished sum, which can be weighed again
     add_element(Value, Weight, Value) -> Value  both of those for what `widen` gave, which may be cheaper
     narrow(Value) -> bits                       an element of y
   `from_tensor` and `to_tensor` say that the view holds the operator's dtype, not partial sums. #}
{% if arithmetic != "split" %}
alias Value = Sum;
fn settle(sum: Sum) -> Value { return sum; }
fn add_element(sum: Value, weight: Weight, value: Value) -> Value { return add_tap(sum, weight, value); }
{% endif %}
{% set is_signed = y.number == "i32" %}
{# Statements that return an integer as the bits of y, given its magnitude and whether it is negative. #}
{% macro return_saturated(magnitude, is_negative) %}
{% set value_bits = 8 * y.itemsize - 1 if is_signed else 8 * y.itemsize %}
{% set lowest = -(2 ** value_bits) if is_signed else 0 %}
{% set highest = 1 if y.dtype == "bool" else 2 ** value_bits - 1 %}
{% set encode = "encode_y" if is_signed else "u32" %}
{% if is_signed %}
  let number = select({{ magnitude }}, -{{ magnitude }}, {{ is_negative }});
{% else %}
  let number = {{ magnitude }};
{% endif %}
{% if overshoots %}
  return {{ encode }}(clamp(number, {{ lowest }}, {{ highest }}));
{%- else %}
  return {{ encode }}(number);
{%- endif %}
{% endmacro %}
{% if arithmetic == "float" %}
alias Sum = f32;
alias Weight = u32;
{% if x.unit == "f16" %}
fn widen(loaded: f16) -> Sum { return f32(loaded); }
{% else %}
fn widen(loaded: u32) -> Sum { return decode_x(loaded); }
{% endif %}
fn add_tap(sum: Sum, weight: Weight, value: Sum) -> Sum { return fma(bitcast<f32>(weight), value, sum); }
fn narrow(sum: Sum) -> u32 { return encode_y(sum); }

{% elif arithmetic in ("scaled", "whole") %}
{% include "weighted_sum_whole.wgsl" %}
{% elif arithmetic == "split" %}
{% include "weighted_sum_split.wgsl" %}
{% else %}
{% include "weighted_sum_fixed.wgsl" %}
{% endif %}

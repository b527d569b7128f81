{# Sums of weight times element, from view x to view y, in the arithmetic that arithmetic.py chose.
     widen(bits) -> Value           an element of x
     add_tap(Sum, Weight, Value)    adds one product; `settle` makes the finished Sum a Value
     add_element(Value, Weight, Value)    the same for what `widen` gave, which may be cheaper
     narrow(Value) -> bits          an element of y
   `from_tensor` and `to_tensor` say that the view holds the operator's dtype, not partial sums. #}
{% if arithmetic != "split" %}
alias Value = Sum;
fn settle(sum: Sum) -> Value { return sum; }
fn add_element(sum: Value, weight: Weight, value: Value) -> Value { return add_tap(sum, weight, value); }
{% endif %}
{% set is_signed = y.number == "i32" %}
{% macro saturated(size, is_negative) %}
{% set low, high = (-2 ** (8 * y.itemsize - 1), 2 ** (8 * y.itemsize - 1) - 1) if is_signed else (0, 2 ** (8 * y.itemsize) - 1) %}
{% set number = "select(%s, -%s, %s)" % (size, size, is_negative) if is_signed else size %}
{% set inside = "clamp(%s, %d, %d)" % (number, low, 1 if y.dtype == "bool" else high) if overshoots else number %}
{{ "encode_y(%s)" % inside if is_signed else "u32(%s)" % inside }}
{%- endmacro %}
{% if arithmetic == "float" %}
alias Sum = f32;
alias Weight = u32;
fn widen(loaded: {{ "f16" if x.unit == "f16" else "u32" }}) -> Sum { return {{ "f32(loaded)" if x.unit == "f16" else "decode_x(loaded)" }}; }
fn add_tap(sum: Sum, weight: Weight, value: Sum) -> Sum { return fma(bitcast<f32>(weight), value, sum); }
fn narrow(sum: Sum) -> u32 { return encode_y(sum); }

{% elif arithmetic in ("scaled", "whole") %}
// Weights are numerators over one denominator, so the sums are exact.
alias Sum = i32;
alias Weight = u32;
fn widen(bits: u32) -> Sum { return i32(decode_x(bits)); }
fn add_tap(sum: Sum, weight: Weight, value: Sum) -> Sum { return sum + bitcast<i32>(weight) * value; }
fn narrow(sum: Sum) -> u32 {
{% if to_tensor %}
  let size = {{ "abs(sum)" if is_signed else "sum" }};
{% if arithmetic == "scaled" %}
  let quotient = {{ "(size * p.multiplier) >> %du" % shift if overshoots else "i32(u32(size * p.multiplier) >> %du)" % shift }};
{% else %}
  // Much quicker than a division. Beside 1.5 * 2^21, a float's last bits count quarters.
  let nearest = (bitcast<i32>(fma(f32(size), p.reciprocal, 3145728.5)) - bitcast<i32>(3145728.0f)) >> 2u;
  let quotient = nearest + ((size - nearest * p.denominator) >> 31u);
{% endif %}
  return {{ saturated("quotient", "sum < 0") }};
{% else %}
  return bitcast<u32>(sum);
{% endif %}
}

{% elif arithmetic == "split" %}
// Weights and values are a whole number of steps of 2^-20, whose products are exact, and a float for the rest.
const STEP = 0x1p-20f;
alias Weight = vec2<u32>;
struct Value { steps: i32, rest: f32, rough: f32 }
// `wrapped` counts squared steps and overflows; `rough`, in steps, tells how often.
struct Sum { wrapped: i32, rest: f32, rough: f32 }
// A neighbouring integer of a number below 2^22, without the range checks of i32().
fn as_integer(number: f32) -> i32 { return bitcast<i32>(number + 0x1.8p23f) - bitcast<i32>(0x1.8p23f); }
fn value_of(steps: i32, rest: f32) -> Value { return Value(steps, rest, (f32(steps) + rest) * STEP); }
fn widen(bits: u32) -> Value { return Value(i32(decode_x(bits)) << 20u, 0.0, f32(decode_x(bits))); }
fn add_element(sum: Value, weight: Weight, value: Value) -> Value {
  let steps = sum.steps + bitcast<i32>(weight.x) * (value.steps >> 20u);
  return value_of(steps, fma(bitcast<f32>(weight.y), value.rough, sum.rest));
}
fn add_tap(sum: Sum, weight: Weight, value: Value) -> Sum {
  let steps = bitcast<i32>(weight.x);
  let rest = bitcast<f32>(weight.y);
  return Sum(
    sum.wrapped + steps * value.steps,
    fma(f32(steps) * STEP, value.rest, fma(rest, value.rough, sum.rest)),
    fma(f32(steps) + rest, value.rough, sum.rough),
  );
}
fn settle(sum: Sum) -> Value {
  let guess = as_integer((sum.rough - sum.rest) / 256.0) << 8u;
  let excess = sum.wrapped - (guess << 20u);
  return value_of(guess + (excess >> 20u), fma(f32(excess & 0xfffff), STEP, sum.rest));
}
fn narrow(value: Value) -> u32 {
  // The nudge makes up for what the floats lost, so that a sum that should be whole is.
  let sign = {{ "select(1, -1, value.rough < 0.0)" if is_signed else "1" }};
  let size = (sign * value.steps + as_integer(floor(f32(sign) * value.rest + p.nudge))) >> 20u;
  return {{ saturated("size", "sign < 0") }};
}

{% else %}
// 64-bit fixed point as (low, high) words: sums have p.point fraction bits, weights 62.
alias Wide = vec2<u32>;
fn plus(a: Wide, b: Wide) -> Wide { return vec2(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn is_negative(a: Wide) -> bool { return a.y >= 0x80000000u; }
fn negated_if(a: Wide, condition: bool) -> Wide { return select(a, plus(~a, vec2(1u, 0u)), condition); }
{% if weight_words == 3 %}
// Bytes are weighed by three pieces of the weight, of 16, 16 and 22 bits, whose sums need no carries.
alias Sum = vec3<i32>;
alias Weight = vec3<u32>;
fn widen(bits: u32) -> Sum { return vec3(i32(decode_x(bits))); }
fn add_tap(sum: Sum, weight: Weight, value: Sum) -> Sum { return sum + bitcast<Sum>(weight) * value; }
fn joined(sum: Sum) -> Wide {
  return plus(bitcast<Wide>(vec2(sum.x, sum.z + (sum.x >> 31u))), bitcast<Wide>(vec2(sum.y << 16u, sum.y >> 16u)));
}
{% else %}
alias Sum = Wide;
alias Weight = Wide;
fn product(a: u32, b: u32) -> Sum {
  let low = vec2(a, b) & vec2(0xffffu);
  let high = vec2(a, b) >> vec2(16u);
  let cross = low * high.yx;
  let corners = vec2(low.x * low.y, high.x * high.y);
  return plus(plus(corners, vec2(cross.x << 16u, cross.x >> 16u)), vec2(cross.y << 16u, cross.y >> 16u));
}
fn widen(bits: {{ x.bits }}) -> Sum {
{% if from_tensor %}
  let value = decode_x(bits);
  let magnitude = product(u32(abs(value)), 1u << (p.point % 32u));
  return negated_if(select(magnitude, vec2(0u, magnitude.x), p.point >= 32u), value < {{ x.number }}(0));
{% else %}
  return bits;
{% endif %}
}
fn add_tap(sum: Sum, weight: Weight, value: Sum) -> Sum {
  let a = negated_if(weight, is_negative(weight));
  let b = negated_if(value, is_negative(value));
  // Words 1 to 3 of the 128-bit product. Both high words are below 2^31, so `middle` cannot overflow.
  let middle = plus(plus(product(a.x, b.y), product(a.y, b.x)), vec2(product(a.x, b.x).y, 0u));
  let top = plus(product(a.y, b.y), vec2(middle.y, 0u));
  let scaled = (top << vec2(2u)) | (vec2(middle.x, top.x) >> vec2(30u));
  return plus(sum, negated_if(scaled, is_negative(weight) != is_negative(value)));
}
{% endif %}
fn narrow(total: Sum) -> {{ y.bits }} {
  let sum = {{ "joined(total)" if weight_words == 3 else "total" }};
{% if to_tensor %}
  // The nudge makes up for what the weights lost, so that a sum that should be whole is.
  let negative = is_negative(sum);
  let m = plus(negated_if(sum, negative), vec2(p.nudge, 0u));
  let shift = p.point % 32u;
  var whole = m.y >> shift;
  if p.point < 32u { whole = select((m.y << (32u - shift)) | (m.x >> shift), 0xffffffffu, whole != 0u); }
  let bits = select(min(whole, p.highest), 0u - min(whole, p.deepest), negative);
  return encode_y(bitcast<{{ y.number }}>(bits));
{% else %}
  return sum;
{% endif %}
}
{% endif %}

{# Sums of weight times element, from view x to view y, in one of three arithmetics.
   `from_tensor` and `to_tensor` say that the view holds the operator's dtype, not partial sums. #}
{% if arithmetic == "float" %}
alias Sum = f32;
alias Weight = u32;
fn widen(loaded: {{ "f16" if x.unit == "f16" else "u32" }}) -> Sum { return {{ "f32(loaded)" if x.unit == "f16" else "decode_x(loaded)" }}; }
// A `careful` sum leaves out a tap of weight zero, so that an infinity there has no effect. It is only
// needed where the quick one gave NaN.
fn add_tap(sum: Sum, weight: Weight, value: Sum, careful: bool) -> Sum {
  return select(sum, fma(bitcast<f32>(weight), value, sum), weight != 0u || !careful);
}
fn is_nan(sum: Sum) -> bool { return (bitcast<u32>(sum) & 0x7fffffffu) > 0x7f800000u; }
fn narrow(sum: Sum) -> u32 { return encode_y(sum); }

{% elif arithmetic in ("whole", "small") %}
// Weights are numerators over one denominator, so the sums are exact.
alias Sum = i32;
alias Weight = u32;
fn widen(bits: u32) -> Sum { return i32(decode_x(bits)); }
fn add_tap(sum: Sum, weight: Weight, value: Sum, careful: bool) -> Sum { return sum + bitcast<i32>(weight) * value; }
fn narrow(sum: Sum) -> u32 {
{% if to_tensor and arithmetic == "small" %}
  // Sums stay within the dtype, and are small enough for a division by multiplying.
  let quotient = (u32(abs(sum)) * p.multiplier) >> 24u;
  return {{ "quotient" if y.number == "u32" else "encode_y(select(i32(quotient), -i32(quotient), sum < 0))" }};
{% elif to_tensor %}
  // A float estimate and one correction are much quicker than a division.
  var quotient = i32(f32(abs(sum)) * p.reciprocal);
  let rest = abs(sum) - quotient * p.denominator;
  quotient += i32(rest >= p.denominator) - i32(rest < 0);
  return encode_y({{ y.number }}(clamp(select(quotient, -quotient, sum < 0), p.lowest, p.highest)));
{% else %}
  return bitcast<u32>(sum);
{% endif %}
}

{% else %}
// 64-bit fixed point as (low, high) words: sums have p.point fraction bits, weights 62.
alias Sum = vec2<u32>;
alias Weight = vec2<u32>;
fn plus(a: Sum, b: Sum) -> Sum { return vec2(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn is_negative(a: Sum) -> bool { return a.y >= 0x80000000u; }
fn negated_if(a: Sum, condition: bool) -> Sum { return select(a, plus(~a, vec2(1u, 0u)), condition); }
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
fn add_tap(sum: Sum, weight: Weight, value: Sum, careful: bool) -> Sum {
  let a = negated_if(weight, is_negative(weight));
  let b = negated_if(value, is_negative(value));
  // Words 1 to 3 of the 128-bit product. Both high words are below 2^31, so `middle` cannot overflow.
  let middle = plus(plus(product(a.x, b.y), product(a.y, b.x)), vec2(product(a.x, b.x).y, 0u));
  let top = plus(product(a.y, b.y), vec2(middle.y, 0u));
  let scaled = (top << vec2(2u)) | (vec2(middle.x, top.x) >> vec2(30u));
  return plus(sum, negated_if(scaled, is_negative(weight) != is_negative(value)));
}
fn narrow(sum: Sum) -> {{ y.bits }} {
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

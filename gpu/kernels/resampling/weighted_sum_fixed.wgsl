{# Part of weighted_sum.wgsl. #}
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
// Adds up the pieces, each at its place.
fn joined(sum: Sum) -> Wide {
  return plus(bitcast<Wide>(vec2(sum.x, sum.z + (sum.x >> 31u))), bitcast<Wide>(vec2(sum.y << 16u, sum.y >> 16u)));
}
{% else %}
alias Sum = Wide;
alias Weight = Wide;
// All 64 bits of the product of two words.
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
  // The nudge makes up for what the weights lost, so that a whole number is not truncated to the one below.
  let negative = is_negative(sum);
  let magnitude = plus(negated_if(sum, negative), vec2(p.nudge, 0u));
  let shift = p.point % 32u;
  var whole = magnitude.y >> shift;
  if p.point < 32u {
    // The whole part begins in the low word. If it does not fit 32 bits, it saturates.
    whole = select((magnitude.y << (32u - shift)) | (magnitude.x >> shift), 0xffffffffu, whole != 0u);
  }
  let bits = select(min(whole, p.highest), 0u - min(whole, p.deepest), negative);
  return encode_y(bitcast<{{ y.number }}>(bits));
{% else %}
  return sum;
{% endif %}
}


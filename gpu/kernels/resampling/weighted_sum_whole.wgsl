{# Part of weighted_sum.wgsl. #}
// Weights are numerators over one denominator, so the sums are exact.
alias Sum = i32;
alias Weight = u32;
fn widen(bits: u32) -> Sum { return i32(decode_x(bits)); }
fn add_tap(sum: Sum, weight: Weight, value: Sum) -> Sum { return sum + bitcast<i32>(weight) * value; }
fn narrow(sum: Sum) -> u32 {
{% if to_tensor %}
  let size = {{ "abs(sum)" if is_signed else "sum" }};
{% if arithmetic == "scaled" and overshoots %}
  let quotient = (size * p.multiplier) >> {{ shift }}u;
{% elif arithmetic == "scaled" %}
  let quotient = i32(u32(size * p.multiplier) >> {{ shift }}u);
{% else %}
  // This is much quicker than a division. Adding 1.5 * 2^21 to a float makes its low bits count quarters, and
  // 0.5 more rounds to the nearest integer. That is 1 too high if it leaves a negative remainder.
  let nearest = (bitcast<i32>(fma(f32(size), p.reciprocal, 3145728.5)) - bitcast<i32>(3145728.0f)) >> 2u;
  let quotient = nearest + ((size - nearest * p.denominator) >> 31u);
{% endif %}
{{ return_saturated("quotient", "sum < 0") }}
{% else %}
  return bitcast<u32>(sum);
{% endif %}
}


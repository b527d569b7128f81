{# Part of weighted_sum.wgsl. #}
// Each weight and each value is split into a whole number of steps of 2^-20 and a float for the rest of a step.
// Products of the whole numbers are exact.
const STEP = 0x1p-20f;
alias Weight = vec2<u32>;
// `rough` is the whole value as a float.
struct Value { steps: i32, rest: f32, rough: f32 }
// `wrapped` counts squared steps, and overflows. `rough` is the whole sum in steps, and tells how often it did.
struct Sum { wrapped: i32, rest: f32, rough: f32 }
// Rounds a number below 2^22 without the range checks of i32(): adding 1.5 * 2^23 leaves it in the low bits.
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
  // The floats give a guess at the steps. It is so close that the exact sum's excess over it does not overflow.
  let guess = as_integer((sum.rough - sum.rest) / 256.0) << 8u;
  let excess = sum.wrapped - (guess << 20u);
  return value_of(guess + (excess >> 20u), fma(f32(excess & 0xfffff), STEP, sum.rest));
}
fn narrow(value: Value) -> u32 {
  // The nudge makes up for what the floats lost, so that a whole number is not truncated to the one below.
  let sign = {{ "select(1, -1, value.rough < 0.0)" if is_signed else "1" }};
  let size = (sign * value.steps + as_integer(floor(f32(sign) * value.rest + p.nudge))) >> 20u;
{{ return_saturated("size", "sign < 0") }}
}


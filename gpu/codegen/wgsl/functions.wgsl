// WGSL's functions, made to hold for every float: at the ends of their domains, and for NaN. Needs floats.wgsl.
const LN_2 = 0.6931471805599453;
const PI = 3.141592653589793;

fn is_subnormal(x: f32) -> bool { return magnitude_bits(x) < SMALLEST_NORMAL_BITS; }
fn is_tiny(x: f32) -> bool { return magnitude_bits(x) < 0x32000000u; }  // 2^-27
// Drivers may flush a subnormal, so this gives its magnitude times 2^149, which is the value of its bits.
fn scale_if_subnormal(x: f32) -> f32 { return select(x, f32(magnitude_bits(x)), is_subnormal(x)); }

fn exponential(x: f32) -> f32 {
  let underflows = x < -104.0;
  let overflows = x > 88.73;
  return keep_nan(x, select(select(exp(x), 0.0, underflows), infinity(), overflows));
}
fn logarithm(x: f32) -> f32 {
  let y = log(scale_if_subnormal(x)) - select(0.0, 149.0 * LN_2, is_subnormal(x));
  let positive = select(x, y, float_is_finite(x));
  let not_zero = select(positive, nan(), has_sign(x));
  return select(not_zero, with_sign(infinity(), true), magnitude_bits(x) == 0u);
}
// Near 0 these two would cancel, so there they take series. The smallest numbers are their own results.
fn exponential_less_one(x: f32) -> f32 {
  let series = x + x * x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720)))));
  return select(select(exponential(x) - 1.0, series, abs(x) < 0.25), x, is_tiny(x) | float_is_nan(x));
}
fn logarithm_of_one_plus(x: f32) -> f32 {
  let t = x / (2.0 + x);
  let series = 2.0 * t * (1.0 + t * t * (1.0 / 3 + t * t * (1.0 / 5 + t * t * (1.0 / 7))));
  return select(select(logarithm(1.0 + x), series, abs(x) < 0.25), x, is_tiny(x) | float_is_nan(x));
}
fn square_root(x: f32) -> f32 {
  const ROOT_OF_SMALLEST = 0x1.6a09e6p-75f;  // sqrt(2^-149)
  let y = sqrt(scale_if_subnormal(x)) * select(1.0, ROOT_OF_SMALLEST, is_subnormal(x));
  return select(select(x, y, float_is_finite(x)), nan(), float_key(x) < 0);
}

// Brings an angle into [-pi, pi], where sin and cos are accurate. 2 pi is subtracted in two parts, of which the
// first has so few digits that its multiples are exact.
fn reduce_angle(x: f32) -> f32 {
  let turns = round(x * (0.5 / PI));
  return clamp(fma(turns, 6.28125 - 2.0 * PI, fma(turns, -6.28125, x)), -PI, PI);
}
fn sine(x: f32) -> f32 { return select(nan(), sin(reduce_angle(x)), float_is_finite(x)); }
fn cosine(x: f32) -> f32 { return select(nan(), cos(reduce_angle(x)), float_is_finite(x)); }
fn tangent(x: f32) -> f32 { return sine(x) / with_sign(max(abs(cosine(x)), 1e-30), has_sign(cosine(x))); }
fn arctangent(x: f32) -> f32 { return keep_nan(x, select(atan(clamp(x, -1e30, 1e30)), x, abs(x) < 1e-4)); }
// This goes through half the angle, which keeps the divisor away from 0.
fn arcsine(x: f32) -> f32 { return 2.0 * arctangent(x / (1.0 + square_root((1.0 - x) * (1.0 + x)))); }

// |x|, but at most 2. A GPU's quotient by more than 2^126 is 0, which would hide that x lies outside [-1, 1].
fn size_up_to_two(x: f32) -> f32 { return select(abs(x), 2.0, abs(x) > 2.0); }

fn arccosine(x: f32) -> f32 {
  let size = size_up_to_two(x);
  let angle = 2.0 * arctangent(square_root((1.0 - size) / (1.0 + size)));
  return select(angle, PI - angle, has_sign(x));
}

// An odd function of x, given its `value` at |x|. Near 0 that value has lost its digits to cancellation, so there
// the series x + cubic * x^3 + quintic * x^5 is used.
fn odd_function(x: f32, cubic: f32, quintic: f32, value: f32) -> f32 {
  let series = x * (1.0 + x * x * (cubic + x * x * quintic));
  return keep_nan(x, select(with_sign(value, has_sign(x)), series, abs(x) < 0.0625));
}
// Half of exp(|x|), which overflows later than exp does, and half of exp(-|x|).
fn half_exponentials(x: f32) -> vec2<f32> { return vec2(exponential(abs(x) - LN_2), 0.5 * exponential(-abs(x))); }
fn hyperbolic_sine(x: f32) -> f32 {
  return odd_function(x, 1.0 / 6.0, 1.0 / 120.0, half_exponentials(x).x - half_exponentials(x).y);
}
fn hyperbolic_cosine(x: f32) -> f32 { return half_exponentials(x).x + half_exponentials(x).y; }
fn hyperbolic_tangent(x: f32) -> f32 {
  let small = exp(-2.0 * min(abs(x), 20.0));
  return odd_function(x, -1.0 / 3.0, 2.0 / 15.0, (1.0 - small) / (1.0 + small));
}
// log(x + sqrt(square)), where `square` is about x * x and may have overflowed.
fn log_plus_root(x: f32, square: f32) -> f32 {
  let is_huge = x > 1e9;
  return logarithm(select(x + square_root(square), x, is_huge)) + select(0.0, LN_2, is_huge);
}
// The inverse hyperbolic functions.
fn area_sine(x: f32) -> f32 { return odd_function(x, -1.0 / 6.0, 3.0 / 40.0, log_plus_root(abs(x), x * x + 1.0)); }
fn area_cosine(x: f32) -> f32 { return select(log_plus_root(x, (x - 1.0) * (x + 1.0)), nan(), x < 1.0); }
fn area_tangent(x: f32) -> f32 {
  let size = size_up_to_two(x);
  let value = select(0.5 * logarithm((1.0 + size) / (1.0 - size)), infinity(), size == 1.0);
  return odd_function(x, 1.0 / 3.0, 0.2, value);
}

// erfc(|x|), by formula 7.1.26 of Abramowitz and Stegun.
fn error_tail(x: f32) -> f32 {
  let size = min(abs(x), 11.0);
  let t = 1.0 / (1.0 + 0.3275911 * size);
  let fit = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return fit * exponential(-size * size);
}
fn error_function(x: f32) -> f32 {
  const SLOPE = 1.1283791670955126;  // 2 / sqrt(pi), the slope at 0
  return SLOPE * odd_function(x, -1.0 / 3.0, 0.1, (1.0 - error_tail(x)) * (1.0 / SLOPE));
}
fn normal_cdf(x: f32) -> f32 {
  const ROOT_OF_HALF = 0.7071067811865476;
  let tail = 0.5 * error_tail(x * ROOT_OF_HALF);
  return select(1.0 - tail, tail, has_sign(x));
}

fn sigmoid(x: f32) -> f32 {
  let small = exponential(-abs(x));
  return select(1.0, small, has_sign(x)) / (1.0 + small);
}
fn hard_sigmoid(line: f32) -> f32 { return keep_nan(line, clamp(line, 0.0, 1.0)); }
fn softplus(x: f32) -> f32 {
  let small = exponential(-abs(x));
  // 1 + small loses the digits of a tiny number, so that takes the logarithm's series.
  let logarithm_part = select(log(1.0 + small), small * (1.0 - 0.5 * small), small < 1e-3);
  return keep_nan(x, max(x, 0.0) + logarithm_part);
}
// x * gate. A compiler may turn a product with a selected 0 into 0, though -inf times 0 is NaN.
fn gated(x: f32, gate: f32) -> f32 {
  return select(x * gate, nan(), float_is_nan(x) | (!float_is_finite(x) & (magnitude_bits(gate) == 0u)));
}
fn swish(x: f32, alpha: f32) -> f32 { return gated(x, sigmoid(alpha * x)); }
fn gelu(x: f32) -> f32 { return gated(x, normal_cdf(x)); }
// (1 + tanh(z)) / 2 is sigmoid(2 z). The factors are 2 sqrt(2 / pi), and that times 0.044715.
fn tanh_gelu(x: f32) -> f32 { return gated(x, sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))); }

// C's pow. WGSL's is undefined for a base that is not positive.
fn power(base: f32, exponent: f32, is_odd: bool) -> f32 {
  let size = magnitude_bits(base);
  if magnitude_bits(exponent) == 0u || bitcast<u32>(base) == ONE_BITS { return 1.0; }
  if float_is_nan(base) || float_is_nan(exponent) { return nan(); }
  let is_fraction = float_is_finite(exponent) && (exponent != trunc(exponent) || is_subnormal(exponent));
  if float_key(base) < 0 && float_is_finite(base) && is_fraction { return nan(); }
  var y = 1.0;
  if exponent == 2.0 {
    y = base * base;
  } else if size == 0u || !float_is_finite(base) || !float_is_finite(exponent) {
    let grows = (size > ONE_BITS) != has_sign(exponent);
    y = select(select(0.0, infinity(), grows), 1.0, size == ONE_BITS);
  } else if size != ONE_BITS {
    // Near 1, log2's absolute error would swamp its value, and the exponent would magnify that.
    let t = (abs(base) - 1.0) / (abs(base) + 1.0);
    let near_one = (2.0 / LN_2) * t * (1.0 + t * t * (1.0 / 3.0 + t * t * 0.2));
    let far = log2(abs(scale_if_subnormal(base))) - select(0.0, 149.0, is_subnormal(base));
    let log2_of_y = exponent * select(far, near_one, abs(abs(base) - 1.0) < 0.0625);
    y = select(select(exp2(log2_of_y), 0.0, log2_of_y < -150.0), infinity(), log2_of_y >= 128.0);
  }
  return with_sign(y, has_sign(base) && is_odd);
}

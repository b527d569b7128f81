{# The same operations, under the same names, for whichever dtype operand a has. Needs floats.wgsl. #}
{% set signed = a.dtype.startswith("int") %}
alias Number = {{ a.number }};
{% if a.number == "f32" %}
const ONE = 1.0f;
fn is_nan(x: Number) -> bool { return float_is_nan(x); }
fn is_finite(x: Number) -> bool { return float_is_finite(x); }
fn precedes(x: Number, y: Number) -> bool { return float_key(x) < float_key(y); }
fn negate(x: Number) -> Number { return with_sign(x, !has_sign(x)); }
fn add(x: Number, y: Number) -> Number { return x + y; }
fn subtract(x: Number, y: Number) -> Number { return x - y; }
fn multiply(x: Number, y: Number) -> Number { return x * y; }
fn divide(x: Number, y: Number) -> Number { return quotient(x, y); }

// Exact, unlike WGSL's %: long division of the significands, 8 bits a turn.
fn remainder(x: Number, y: Number) -> Number {
  let sizes = vec2(magnitude_bits(x), magnitude_bits(y));
  if !is_finite(x) || is_nan(y) || sizes.y == 0u { return nan(); }
  if sizes.x < sizes.y { return x; }
  let exponents = max(sizes >> vec2(23u), vec2(1u));
  let digits = sizes - ((exponents - 1u) << vec2(23u));
  var rest = digits.x % digits.y;
  for (var gap = exponents.x - exponents.y; gap > 0u; gap -= min(gap, 8u)) {
    rest = (rest << min(gap, 8u)) % digits.y;
  }
  // Normalise the rest, as far as the exponent allows.
  let shift = min(countLeadingZeros(rest) - 8u, exponents.y - 1u);
  let bits = ((exponents.y - 1u - shift) << 23u) + (rest << shift);
  return with_sign(from_bits(select(bits, 0u, rest == 0u)), has_sign(x));
}
{% elif a.dtype == "float64" %}
const ONE = vec2(0u, 0x3ff00000u);
fn unsigned_part(x: Number) -> Number { return vec2(x.x, x.y & 0x7fffffffu); }
fn is_nan(x: Number) -> bool { return less_unsigned64(vec2(0u, 0x7ff00000u), unsigned_part(x)); }
fn is_finite(x: Number) -> bool { return unsigned_part(x).y < 0x7ff00000u; }
fn key(x: Number) -> Number { return select(x, negate64(unsigned_part(x)), is_negative64(x)); }
fn precedes(x: Number, y: Number) -> bool { return less_signed64(key(x), key(y)); }
fn negate(x: Number) -> Number { return vec2(x.x, x.y ^ 0x80000000u); }
{% else %}
fn is_nan(x: Number) -> bool { return false; }
{% if a.itemsize == 8 %}
{% set sign = "signed" if signed else "unsigned" %}
const ONE = vec2(1u, 0u);
fn precedes(x: Number, y: Number) -> bool { return less_{{ sign }}64(x, y); }
fn add(x: Number, y: Number) -> Number { return add64(x, y); }
fn subtract(x: Number, y: Number) -> Number { return subtract64(x, y); }
fn multiply(x: Number, y: Number) -> Number { return multiply64(x, y); }
fn divide(x: Number, y: Number) -> Number { return divide_{{ sign }}64(x, y).xy; }
fn remainder(x: Number, y: Number) -> Number { return divide_{{ sign }}64(x, y).zw; }
fn shift_count(n: Number) -> u32 { return select(64u, n.x, n.y == 0u); }
fn shifted_left(x: Number, n: u32) -> Number { return shift_left64(x, n); }
fn shifted_right(x: Number, n: u32) -> Number { return shift_right64(x, n); }
{% else %}
const ONE = Number(1);
fn precedes(x: Number, y: Number) -> bool { return x < y; }
fn add(x: Number, y: Number) -> Number { return x + y; }
fn subtract(x: Number, y: Number) -> Number { return x - y; }
fn multiply(x: Number, y: Number) -> Number { return x * y; }
fn divide(x: Number, y: Number) -> Number { return select(x / y, Number(), y == Number()); }
// Vulkan leaves % undefined for negative operands.
fn remainder(x: Number, y: Number) -> Number { return x - x / y * select(y, ONE, y == Number()); }
fn shift_count(n: Number) -> u32 { return bitcast<u32>(n); }
fn shifted_left(x: Number, n: u32) -> Number { return x << n; }
fn shifted_right(x: Number, n: u32) -> Number { return x >> n; }
{% endif %}
fn negate(x: Number) -> Number { return subtract(Number(), x); }
fn shift_left(x: Number, n: Number) -> Number {
  return select(Number(), shifted_left(x, shift_count(n)), shift_count(n) < {{ 8 * a.itemsize }}u);
}
fn shift_right(x: Number, n: Number) -> Number {
  // Inverting a negative number before and after fills it with ones.
  let fill = select(Number(), ~Number(), is_negative(x));
  return select(Number(), shifted_right(x ^ fill, shift_count(n)), shift_count(n) < {{ 8 * a.itemsize }}u) ^ fill;
}
{% endif %}

fn are_ordered(x: Number, y: Number) -> bool { return !(is_nan(x) | is_nan(y)); }
fn less(x: Number, y: Number) -> bool { return are_ordered(x, y) & precedes(x, y); }
fn at_most(x: Number, y: Number) -> bool { return are_ordered(x, y) & !precedes(y, x); }
fn equal(x: Number, y: Number) -> bool { return at_most(x, y) & !precedes(x, y); }
fn is_negative(x: Number) -> bool { return less(x, Number()); }
// These two give NaN if either number is NaN.
fn larger(x: Number, y: Number) -> Number { return select(x, y, is_nan(y) | less(x, y)); }
fn smaller(x: Number, y: Number) -> Number { return select(x, y, is_nan(y) | less(y, x)); }
fn absolute(x: Number) -> Number { return select(x, negate(x), is_negative(x)); }
fn signum(x: Number) -> Number {
  // A zero or a NaN stays as it is.
  let unless_negative = select(x, ONE, less(Number(), x));
  return select(unless_negative, negate(ONE), is_negative(x));
}
{% if a.dtype != "float64" %}
// The remainder with the sign of y.
fn modulo(x: Number, y: Number) -> Number {
  let rest = remainder(x, y);
  return select(rest, add(rest, y), !equal(rest, Number()) & (is_negative(rest) != is_negative(y)));
}
{% endif %}

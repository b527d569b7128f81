{# The bodies of decode_x(bits) and encode_x(number) for a float of a byte or less. small_floats.py gives the layout. #}

{% macro decode_small_float(view) %}
{% set layout = view.small_float %}
{% if view.dtype == "float8_e8m0fnu" %}
  // Only an exponent. The lowest is a subnormal f32, and the highest is NaN.
  return bitcast<f32>((bits << 23u) | select(0u, 0x400000u, bits == 0u || bits == 255u));
{% else %}
  let size = bits & {{ 2 ** (view.width - 1) - 1 }}u;
  let normal = (size << {{ 23 - layout.mantissa_bits }}u) + ({{ 127 - layout.bias }}u << 23u);
  let subnormal = bitcast<u32>(f32(size) * {{ layout.smallest_subnormal }});
  var magnitude = select(normal, subnormal, size < {{ 2 ** layout.mantissa_bits }}u);
{% if layout.has_negative_zero %}
  magnitude = select(magnitude, 0x7fc00000u, size > {{ layout.largest_code }}u);
{% else %}
  magnitude = select(magnitude, 0x7fc00000u, bits == {{ layout.nan_code }}u);
{% endif %}
{% if layout.has_infinity %}
  magnitude = select(magnitude, 0x7f800000u, size == {{ layout.overflow_code }}u);
{% endif %}
  return bitcast<f32>(magnitude | ((bits ^ size) << {{ 32 - view.width }}u));
{% endif %}
{% endmacro %}

{# Rounds to nearest even, and does not saturate. An exponent alone is rounded down. #}
{% macro encode_small_float(view) %}
{% set layout = view.small_float %}
{% set dropped = 23 - layout.mantissa_bits %}
  let size = bitcast<u32>(number) & 0x7fffffffu;
{% if view.dtype == "float8_e8m0fnu" %}
  return size >> 23u;
{% else %}
  let rounded = (size + {{ 2 ** (dropped - 1) - 1 }}u + ((size >> {{ dropped }}u) & 1u)) >> {{ dropped }}u;
  let normal = rounded - ({{ 127 - layout.bias }}u << {{ layout.mantissa_bits }}u);
  let subnormal = u32(round(abs(number) * {{ 1 / layout.smallest_subnormal }}));
  var code = select(normal, subnormal, size < ({{ 128 - layout.bias }}u << 23u));
  code = select(code, {{ layout.overflow_code }}u, code > {{ layout.largest_code }}u);
  code = select(code, {{ layout.nan_code }}u, size > 0x7f800000u);
  let sign_bit = (bitcast<u32>(number) ^ size) >> {{ 32 - view.width }}u;
{% if layout.has_negative_zero %}
  return code | sign_bit;
{% else %}
  return select(code | sign_bit, 0u, code == 0u);
{% endif %}
{% endif %}
{% endmacro %}

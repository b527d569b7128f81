{# `fn NAME(x) -> number`, from one dtype to another. Floats become integers by truncating and saturating,
   NaN as 0; integers wrap. Needs floats.wgsl, and int64.wgsl and float64.wgsl where those dtypes occur. #}
{% macro conversion(name, source, target) %}
{% set from_signed = source.dtype.startswith("int") %}
{% set to_signed = target.dtype.startswith("int") %}
{% set digits = 8 * target.itemsize - to_signed %}
fn {{ name }}(x: {{ source.number }}) -> {{ target.number }} {
{% if source.dtype == target.dtype %}
  return x;
{% elif target.dtype == "bool" %}
  return u32({{ "magnitude_bits(x)" if source.number == "f32" else "(x.x | (x.y << 1u))" if source.dtype == "float64" else "(x.x | x.y)" if source.itemsize == 8 else "x" }} != 0);
{% elif "float" not in source.dtype %}
{% set wide = "x" if source.itemsize == 8 else "widen_signed64(x)" if from_signed else "vec2(x, 0u)" %}
{% if target.dtype == "float64" %}
  return integer_to_double({{ "abs64(%s), is_negative64(%s)" % (wide, wide) if from_signed else wide ~ ", false" }});
{% elif target.number == "f32" %}
  return {{ "f32" if source.itemsize < 8 else "signed64_to_float" if from_signed else "unsigned64_to_float" }}(x);
{% else %}
  return {{ wide if target.itemsize == 8 else "bitcast<%s>(%s)" % (target.number, "x.x" if source.itemsize == 8 else "x") }};
{% endif %}
{% elif "float" in target.dtype %}
  return {{ "float_to_double(x)" if target.dtype == "float64" else "double_to_float(x)" if source.dtype == "float64" else "x" }};
{% elif source.itemsize == 8 or target.itemsize == 8 %}
  let whole = double_to_integer({{ "x" if source.itemsize == 8 else "float_to_double(x)" }}, {{ digits }}u, {{ to_signed | lower }});
  return {{ "whole" if target.itemsize == 8 else "bitcast<%s>(whole.x)" % target.number }};
{% else %}
  let inside = {{ target.number }}(max(x, {{ -(2 ** digits) if to_signed else 0 }}.0));
  return select(select(inside, {{ 2 ** digits - 1 }}, x >= {{ 2 ** digits }}.0), 0, float_is_nan(x));
{% endif %}
}
{% endmacro %}

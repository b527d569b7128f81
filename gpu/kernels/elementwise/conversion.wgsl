{# `fn NAME(x) -> number`, from one dtype to another. Floats become integers by truncating and saturating,
   NaN as 0; integers wrap. Needs floats.wgsl, and int64.wgsl and float64.wgsl where those dtypes occur. #}
{% macro conversion(name, source, target) %}
fn {{ name }}(x: {{ source.number }}) -> {{ target.number }} {
{% if source.dtype == target.dtype %}
  return x;
{% elif target.dtype == "bool" %}
{{ _to_bool(source) -}}
{% elif "float" not in source.dtype %}
{{ _from_integer(source, target) -}}
{% elif "float" not in target.dtype %}
{{ _float_to_integer(source, target) -}}
{% elif target.dtype == "float64" %}
  return float_to_double(x);
{% elif source.dtype == "float64" %}
  return double_to_float(x);
{% else %}
  return x;
{% endif %}
}
{% endmacro %}

{# A float's sign does not count. #}
{% macro _to_bool(source) %}
{% if source.number == "f32" %}
  return u32(magnitude_bits(x) != 0);
{% elif source.dtype == "float64" %}
  return u32((x.x | (x.y << 1u)) != 0);
{% elif source.width == 64 %}
  return u32((x.x | x.y) != 0);
{% else %}
  return u32(x != 0);
{% endif %}
{% endmacro %}

{% macro _from_integer(source, target) %}
{% set is_signed = source.dtype.startswith("int") %}
{% if target.width == 64 %}
{% if source.width == 64 %}
  let wide = x;
{% elif is_signed %}
  let wide = widen_signed64(x);
{% else %}
  let wide = vec2(x, 0u);
{% endif %}
{% if target.dtype != "float64" %}
  return wide;
{% elif is_signed %}
  return integer_to_double(abs64(wide), is_negative64(wide));
{% else %}
  return integer_to_double(wide, false);
{% endif %}
{% elif target.number == "f32" %}
{% if source.width < 64 %}
  return f32(x);
{% elif is_signed %}
  return signed64_to_float(x);
{% else %}
  return unsigned64_to_float(x);
{% endif %}
{% elif source.width == 64 %}
  return bitcast<{{ target.number }}>(x.x);
{% else %}
  return bitcast<{{ target.number }}>(x);
{% endif %}
{% endmacro %}

{% macro _float_to_integer(source, target) %}
{% set is_signed = target.dtype.startswith("int") %}
{% set value_bits = target.width - 1 if is_signed else target.width %}
{% if source.width == 64 or target.width == 64 %}
{% if source.width == 64 %}
  let whole = double_to_integer(x, {{ value_bits }}u, {{ is_signed | lower }});
{% else %}
  let whole = double_to_integer(float_to_double(x), {{ value_bits }}u, {{ is_signed | lower }});
{% endif %}
{% if target.width == 64 %}
  return whole;
{% else %}
  return bitcast<{{ target.number }}>(whole.x);
{% endif %}
{% else %}
{% set lowest = -(2 ** value_bits) if is_signed else 0 %}
  let truncated = {{ target.number }}(max(x, {{ lowest }}.0));
  let saturated = select(truncated, {{ 2 ** value_bits - 1 }}, x >= {{ 2 ** value_bits }}.0);
  return select(saturated, 0, float_is_nan(x));
{% endif %}
{% endmacro %}

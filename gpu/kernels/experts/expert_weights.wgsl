{# A library for a Weights: `weight_of`, for each form in which a layer can be stored. #}
{% if form == "blocks" %}
{% include "block_weights.wgsl" %}

{% elif form == "stream" %}
// Rows of any length, and levels that may straddle two bytes.
{% for name in ["levels", "zeros"] if name == "levels" or zeros is defined %}
fn number_in_{{ name }}(first_byte: u32, index: u32) -> f32 {
  let bit = index * {{ bits }}u;
  var window = bits_{{ name }}(first_byte + bit / 8u);
{% if 8 % bits %}
  if bit % 8u + {{ bits }}u > 8u { window |= bits_{{ name }}(first_byte + bit / 8u + 1u) << 8u; }
{% endif %}
  return f32(extractBits(window, bit % 8u, {{ bits }}u));
}
{% endfor %}

{% endif %}
fn weight_of(expert: u32, row: u32, term: u32) -> f32 {
  let stacked = expert * p.rows + row;
{% if form == "floats" %}
  return get_levels(stacked * p.terms + term);
{% elif form == "blocks" %}
  return weight_at(stacked, term);
{% elif form == "stream" %}
  let block = {{ "term / p.block" if has_blocks else "0u" }};
{% if zeros is not defined %}
  let zero = {{ default_zero }}.0;
{% elif has_blocks %}
  let zero = number_in_zeros(stacked * p.zero_bytes, block);
{% else %}
  let zero = number_in_zeros(expert * p.zero_bytes, row);
{% endif %}
  return (number_in_levels(stacked * p.row_bytes, term) - zero) * get_scales(stacked * p.blocks + block);
{% elif form == "fp8" %}
  let square = (expert * p.scale_rows + row / p.rows_per_scale) * p.blocks + term / p.block;
  return get_levels(stacked * p.terms + term) * get_scales(square);
{% else %}
  let at = {{ "stacked * p.terms + term" if is_row_major else "(expert * p.terms + term) * p.rows + row" }};
  let number = get_numbers(extractBits(bits_levels(at / 2u), at % 2u * 4u, 4u));
  return number * (get_scales(stacked * p.blocks + term / {{ block }}u) * get_factors(expert));
{% endif %}
}

{# One function for each group of axes and each tensor. For example, `rows_a(i)` is the offset of row i in tensor a. #}
{% for group, rank, names in layout %}
{% for name in names %}
fn {{ group }}_{{ name }}(i: u32) -> u32 {
  var rest = i;
  var offset = 0u;
{% for axis in range(rank - 1, 0, -1) %}
  offset += rest % p.{{ group }}_length{{ axis }} * p.{{ group }}_{{ name }}_{{ axis }};
  rest /= p.{{ group }}_length{{ axis }};
{% endfor %}
  return offset + rest * p.{{ group }}_{{ name }}_0;
}
{% endfor %}
{% endfor %}

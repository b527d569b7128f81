{# For each group of axes and each tensor, `group_tensor(i)`: where the group's i-th position lies in the tensor. #}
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

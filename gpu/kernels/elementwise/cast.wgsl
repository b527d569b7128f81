{# A library for map.wgsl: `convert`, from operand a's dtype to the output's. #}
{% from "conversion.wgsl" import conversion %}
{% if 8 in [a.itemsize, y.itemsize] %}
{% include "float64.wgsl" +%}
{% endif %}
{{ conversion("convert", a, y) }}

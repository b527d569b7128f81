{# A library for map.wgsl: `convert`, from operand a's dtype to the output's. #}
{% from "conversion.wgsl" import conversion %}
{% if 64 in [a.width, y.width] %}
{% include "float64.wgsl" +%}
{% endif %}
{{ conversion("convert", a, y) }}

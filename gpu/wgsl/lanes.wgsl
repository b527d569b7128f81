{# One word of view v, from the bits that `pattern % k` names for its lanes, beginning with lane `first`. #}
{% macro word(v, pattern, first) %}
{% for k in range(v.per_word) %}
{{ " | " if k }}{{ "(%s << %du)" % (pattern % (first + k), 8 * v.itemsize * k) if k else pattern % first }}
{%- endfor %}
{% endmacro %}

{# Likewise a whole unit. #}
{% macro unit(v, pattern) %}
{{ v.unit }}({% for w in range(v.words) %}{{ ", " if w }}{{ word(v, pattern, w * v.per_word) }}{% endfor %})
{%- endmacro %}

{# A unit of float16 from f32 numbers, converted two at a time. #}
{% macro halves(v, pattern) %}
{{ v.unit }}({% for w in range(v.words) %}{{ ", " if w }}pack_halves(vec2({{ pattern % (2 * w) }}, {{ pattern % (2 * w + 1) }})){% endfor %})
{%- endmacro %}

{# One word of view v, from the bits that `pattern % k` names for its lanes, beginning with lane `first`. #}
{% macro word(v, pattern, first) %}
{% for k in range([v.per_word, v.lanes] | min) %}
{{ " | " if k }}{{ "(%s << %du)" % (pattern % (first + k), 8 * v.itemsize * k) if k else pattern % first }}
{%- endfor %}
{% endmacro %}

{# Likewise a whole unit. #}
{% macro unit(v, pattern) %}
{{ v.unit }}({% for w in range(v.words) %}{{ ", " if w }}{{ word(v, pattern, w * v.per_word) }}{% endfor %})
{%- endmacro %}

{# A unit of float16 from f32 numbers, converted two at a time. #}
{% macro halves(v, pattern, convert="pack_halves") %}
{{ v.unit }}({% for w in range(v.words) %}{{ ", " if w }}{{ convert }}(vec2({{ pattern % (2 * w) }}, {{ pattern % (2 * w + 1) }})){% endfor %})
{%- endmacro %}

{# The word that begins at element `first` of the word `low`, and goes on in `high`. A shift by 32 would be none. #}
{% macro straddling(v, low, high, first) %}
{% set shift = "(%s %% %du * %du)" % (first, v.per_word, 8 * v.itemsize) %}
{{ low if v.per_word == 1 else "(%s >> %s) + %s * (256u << (%s ^ 24u))" % (low, shift, high, shift) }}
{%- endmacro %}

{# Loads `count` neighbouring elements of view v from index `at`, as `pattern % k`. Narrow ones come in whole words. #}
{% macro run(v, at, count, pattern) %}
{% set words = (count - 2) // v.per_word + 2 if count > 1 and v.per_unit > 1 else 0 %}
{% for n in range(words) %}
  let {{ at }}_word{{ n }} = load_{{ v.name }}(({{ at }} + {{ n * v.per_word }}u) / {{ v.per_word }}u);
{% endfor %}
{% for k in range(count) %}
{% if words %}
{% set low, high = "%s_word%d" % (at, k // v.per_word), "%s_word%d" % (at, [k // v.per_word + 1, words - 1] | min) %}
  let {{ pattern % k }} = lane_{{ v.name }}({{ straddling(v, low, high, at) }}, {{ k }}u);
{% else %}
  let {{ pattern % k }} = {{ "load" if v.unit == "f16" else "bits" }}_{{ v.name }}({{ at }} + {{ k }}u);
{% endif %}
{% endfor %}
{% endmacro %}

{# The caller's statement for each `name` below `count`. A GPU gets them written out. A software driver gets a loop,
   since it takes milliseconds to compile each access to memory. #}
{% macro each(name, count) %}
{% if unrolls %}
{% for n in range(count) %}
    { let {{ name }} = {{ n }}u; {{ caller() }} }
{% endfor %}
{% else %}
    for (var {{ name }} = 0u; {{ name }} < {{ count }}u; {{ name }}++) { {{ caller() }} }
{% endif %}
{% endmacro %}

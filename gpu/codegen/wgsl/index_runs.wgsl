{# The offset of flat position `i`, as Runs in index_runs.py describes it. `form` is Runs.form, and `name` is what
   Runs.uniforms was given:  (0u + i % p.x_length0 * p.x_step0 + i / p.x_divisor1 * p.x_step1) #}
{% macro offset(form, name, i) %}
(0u
{%- for divides, wraps in form %}
 + {{ i }}
{%- if divides %} / p.{{ name }}_divisor{{ loop.index0 }}{% endif %}
{% if wraps %} % p.{{ name }}_length{{ loop.index0 }}{% endif %}
 * p.{{ name }}_step{{ loop.index0 }}
{%- endfor %})
{%- endmacro %}

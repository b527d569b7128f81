{# For kernels that work on `width` neighbours at a time, which are elements or, without `lifts`, States. #}
{% import "lanes.wgsl" as pack %}

{% macro load(v, unit, lifts=True) %}{{ "bits" if lifts and v.lanes == 1 else "load" }}_{{ v.name }}({{ unit }}){% endmacro %}

{% macro lane(v, loaded, l) %}{{ loaded if v.lanes == 1 else "lane_%s(%s, %du)" % (v.name, loaded, l) }}{% endmacro %}

{% macro state(v, lifts, loaded, l, position) %}
{{ "lift(%s, %s)" % (lane(v, loaded, l), position) if lifts else "bitcast<State>(%s)" % loaded }}
{%- endmacro %}

{# Merges lanes `first` to `stop` as a balanced tree. #}
{% macro tree(v, lifts, loaded, position, stop, first=0) %}
{% if stop - first == 1 %}
{{ state(v, lifts, loaded, first, "%s + %du" % (position, first)) }}
{%- else %}
merge({{ tree(v, lifts, loaded, position, (first + stop) // 2, first) }}, {{ tree(v, lifts, loaded, position, stop, (first + stop) // 2) }})
{%- endif %}
{% endmacro %}

{# Stores the bits that `pattern % lane` names. #}
{% macro store(v, unit, pattern) %}
{{ "put_%s(%s, %s);" % (v.name, unit, pattern % 0) if v.lanes == 1 else "store_%s(%s, %s);" % (v.name, unit, pack.unit(v, pattern)) }}
{%- endmacro %}

{% macro emit(finishes, index, state) %}
{{ "put_y(%s, finish(%s));" % (index, state) if finishes else "store_y(%s, bitcast<Words>(%s));" % (index, state) }}
{%- endmacro %}

{# The offset that Runs (codegen/index_runs.py) `runs`, with uniforms called `name`, gives to flat position `i`. #}
{% macro offset(runs, name, i) %}
(0u{% for divides, wraps in runs %} + {{ i }}{{ " / p.%s_divisor%d" % (name, loop.index0) if divides }}{{ " %% p.%s_length%d" % (name, loop.index0) if wraps }} * p.{{ name }}_step{{ loop.index0 }}{% endfor %})
{%- endmacro %}

{# Macros for kernels that read States and write them. If `lifts` names a view, that view holds elements, each of
   which is lifted into a State. Otherwise the input holds the States that an earlier pass wrote. #}
{% from "lanes.wgsl" import lane, load %}

{# Loads the elements or the State at `index`. #}
{% macro load_input(view, lifts, index) %}
{% if lifts %}
{{ load(view, index) }}
{%- else %}
load_{{ view.name }}({{ index }})
{%- endif %}
{% endmacro %}

{# The State of lane `k` of what `load_input` gave. #}
{% macro state_of(view, lifts, loaded, k, position) %}
{% if lifts %}
lift({{ lane(view, loaded, k) }}, {{ position }})
{%- else %}
bitcast<State>({{ loaded }})
{%- endif %}
{% endmacro %}

{# Statements that merge all `width` lanes of `loaded` into the variable `state`, as a balanced tree.
   `position` is that of the first lane, and lanes_2_to_3 is the State of those lanes. #}
{% macro merge_lanes(view, lifts, loaded, position, width) %}
{{ _subtree(view, lifts, loaded, position, 0, width - 1) -}}
state = merge(state, lanes_0_to_{{ width - 1 }});
{%- endmacro %}

{% macro _subtree(view, lifts, loaded, position, first, last) %}
{% if first == last %}
let lanes_{{ first }}_to_{{ last }} = {{ state_of(view, lifts, loaded, first, "%s + %du" % (position, first)) }};
{% else %}
{% set middle = (first + last) // 2 %}
{{ _subtree(view, lifts, loaded, position, first, middle) -}}
{{ _subtree(view, lifts, loaded, position, middle + 1, last) -}}
let lanes_{{ first }}_to_{{ last }} = merge(lanes_{{ first }}_to_{{ middle }}, lanes_{{ middle + 1 }}_to_{{ last }});
{% endif %}
{% endmacro %}

{# A statement that writes a State to y: as its result if this pass `finishes`, or else for the next pass. #}
{% macro write_state(finishes, index, state) %}
{% if finishes %}
put_y({{ index }}, finish({{ state }}));
{%- else %}
store_y({{ index }}, bitcast<Words>({{ state }}));
{%- endif %}
{% endmacro %}

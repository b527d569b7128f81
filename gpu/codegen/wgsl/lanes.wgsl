{# Macros for the elements of a unit. A unit is what one load or store moves, and its elements are its lanes.
   A `pattern` such as "out%d" gives the expression for each lane's value. #}

{# Loads the unit at `index`. With one lane, that is the element's bits. #}
{% macro load(view, index) %}
{% if view.lanes == 1 %}
bits_{{ view.name }}({{ index }})
{%- else %}
load_{{ view.name }}({{ index }})
{%- endif %}
{% endmacro %}

{# The bits of lane `k` of what `load` gave. #}
{% macro lane(view, loaded, k) %}
{% if view.lanes == 1 %}
{{ loaded }}
{%- else %}
lane_{{ view.name }}({{ loaded }}, {{ k }}u)
{%- endif %}
{% endmacro %}

{# A statement that stores the unit at `index`, from the bits of its lanes. #}
{% macro store(view, index, pattern) %}
{% if view.lanes == 1 %}
put_{{ view.name }}({{ index }}, {{ pattern % 0 }});
{%- else %}
store_{{ view.name }}({{ index }}, {{ packed_unit(view, pattern) }});
{%- endif %}
{% endmacro %}

{# One word, from the bits of the lanes from `first` on:  out0 | (out1 << 16u) #}
{% macro packed_word(view, pattern, first) %}
{{ pattern % first }}
{%- for k in range(1, [view.per_word, view.lanes] | min) %}
 | ({{ pattern % (first + k) }} << {{ view.width * k }}u)
{%- endfor %}
{% endmacro %}

{# A unit, from the bits of its lanes:  vec2<u32>(out0 | (out1 << 16u), out2 | (out3 << 16u)) #}
{% macro packed_unit(view, pattern, first=0) %}
{{ view.unit }}(
{%- for word in range(view.words) %}
{{ packed_word(view, pattern, first + word * view.per_word) }}{{ ", " if not loop.last }}
{%- endfor %})
{%- endmacro %}

{# A unit of float16 from f32 numbers:  pack_y(vec2(out0, out1), vec2(out2, out3)) #}
{% macro packed_halves(view, pattern, first=0) %}
pack_{{ view.name }}(
{%- for k in range(first, first + 2 * view.words, 2) %}
vec2({{ pattern % k }}, {{ pattern % (k + 1) }}){{ ", " if not loop.last }}
{%- endfor %})
{%- endmacro %}

{# As `store`, from the numbers of the lanes. #}
{% macro store_numbers(view, index, pattern) %}
{% if view.dtype == "float16" and view.lanes > 1 %}
store_{{ view.name }}({{ index }}, {{ packed_halves(view, pattern) }});
{%- else %}
{{ store(view, index, "encode_%s(%s)" % (view.name, pattern)) }}
{%- endif %}
{% endmacro %}

{# The word that begins at element `first` of the word `low` and goes on in the word `high`.
   The product is high << (32 - shift). Written as a shift, it would be wrong for a shift of 0, since WGSL
   shifts modulo 32. #}
{% macro straddling_word(view, low, high, first) %}
{% if view.per_word == 1 %}
{{ low }}
{%- else %}
{% set shift %}({{ first }} % {{ view.per_word }}u * {{ 8 * view.itemsize }}u){% endset %}
({{ low }} >> {{ shift }}) + {{ high }} * (256u << ({{ shift }} ^ 24u))
{%- endif %}
{% endmacro %}

{# Statements that load `count` neighbouring elements as NAME0, NAME1, ..., from the index in the variable `at`.
   The index need not be aligned. Narrow elements are cut out of whole words, which takes fewer loads. #}
{% macro load_neighbours(view, at, count, name) %}
{% if count > 1 and view.per_unit > 1 %}
{# At worst, the first element is the last of its word. #}
{% set last_word = (count - 2) // view.per_word + 1 %}
{% for word in range(last_word + 1) %}
  let {{ at }}_word{{ word }} = load_{{ view.name }}(({{ at }} + {{ word * view.per_word }}u) / {{ view.per_word }}u);
{% endfor %}
{% for k in range(count) %}
{% set word = k // view.per_word %}
{% set low %}{{ at }}_word{{ word }}{% endset %}
{% set high %}{{ at }}_word{{ [word + 1, last_word] | min }}{% endset %}
  let {{ name }}{{ k }} = lane_{{ view.name }}({{ straddling_word(view, low, high, at) }}, {{ k }}u);
{% endfor %}
{% elif view.unit == "f16" %}
{% for k in range(count) %}
  let {{ name }}{{ k }} = load_{{ view.name }}({{ at }} + {{ k }}u);
{% endfor %}
{% else %}
{% for k in range(count) %}
  let {{ name }}{{ k }} = bits_{{ view.name }}({{ at }} + {{ k }}u);
{% endfor %}
{% endif %}
{% endmacro %}

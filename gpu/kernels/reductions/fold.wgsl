{# The arithmetic of a Fold (fold.py). A State sums up some elements, and States may be merged in any order:
     identity(), merge(a, b)
     lift(bits, position)   the State of one element, if `lifts` names the view that it comes from
     finish(state)          the bits of an element of y, if `finishes` #}
{% set Bits = "vec2<u32>" if fold.bits == 64 else "u32" %}
{% if fold.bits == 64 or fold.kind == "average" %}
{% include "int64.wgsl" %}

{% endif %}
{% if fold.uses_float32 %}
{% include "fold_floats.wgsl" %}
{% elif fold.kind in ("extreme", "rank") %}
{% include "fold_extremes.wgsl" %}
{% elif fold.dtype == "float64" %}
{% include "float64.wgsl" +%}
alias State = vec2<u32>;
{% if fold.kind == "product" %}
{% include "float64_product.wgsl" +%}
fn identity() -> State { return State(0u, 0x3ff00000u); }
fn merge(a: State, b: State) -> State { return multiply_doubles(a, b); }
{% else %}
{% include "float64_sum.wgsl" +%}
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State { return add_doubles(a, b); }
{% endif %}
{% if fold.power == 1 %}
fn lift(bits: vec2<u32>, position: u32) -> State { return bits & vec2(0xffffffffu, 0x7fffffffu); }
{% else %}
fn lift(bits: vec2<u32>, position: u32) -> State { return bits; }
{% endif %}
fn finish(state: State) -> State { return state; }
{% else %}
{% include "fold_integers.wgsl" %}
{% endif %}
// A State as it lies in memory.
{% if fold.words == 1 %}
alias Words = u32;
{% else %}
alias Words = vec{{ fold.words }}<u32>;
{% endif %}

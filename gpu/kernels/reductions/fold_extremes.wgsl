{# Part of fold.wgsl: the best element ("extreme"), or its position ("rank"). #}
{% include "order_keys.wgsl" %}
{% if fold.kind == "extreme" %}
alias State = Key;
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State { return better(a, b); }
fn lift(bits: {{ Bits }}, position: u32) -> State { return to_key(bits); }
fn finish(state: State) -> {{ Bits }} { return from_key(state); }
{% else %}
// A State is a position, then a key. The higher position wins a tie, so it is inverted if the first should win.
{% set invert = "" if fold.prefers_last else "~" %}
{% if fold.bits == 64 %}
alias State = vec4<u32>;
fn lift(bits: vec2<u32>, position: u32) -> State { return State({{ invert }}position, to_key(bits), 0u); }
fn precedes(a: State, b: State) -> bool { return select(beats(a.yz, b.yz), a.x > b.x, all(a.yz == b.yz)); }
{% else %}
alias State = vec2<u32>;
fn lift(bits: u32, position: u32) -> State { return State({{ invert }}position, to_key(bits)); }
fn precedes(a: State, b: State) -> bool { return select(a.y > b.y, a.x > b.x, a.y == b.y); }
{% endif %}
fn identity() -> State { return State(); }
fn merge(a: State, b: State) -> State { return select(a, b, precedes(b, a)); }
fn finish(state: State) -> vec2<u32> { return vec2({{ invert }}state.x, 0u); }
{% endif %}

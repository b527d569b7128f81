{# Planned by recurrent.py. `formulas` holds, for each activation, its formula in each direction. #}
// Some steps of RNN, GRU or LSTM. A workgroup takes p.together items of the batch in one direction, and its
// invocations share their hidden units. `projected` holds X times W, and `r` has a column for each gate of each unit.
{% include "floats.wgsl" %}

{% include "functions.wgsl" %}

{% include "cell_states.wgsl" %}

fn is_negative(x: f32) -> bool { return float_key(x) < 0; }

struct Parameters { alpha: f32, beta: f32, clip: f32 }
{% for by_direction in formulas %}
{% set name = "fgh"[loop.index0] %}
{% set number = loop.index0 %}
{% for formula, is_clipped in by_direction %}
// `p` hides the uniforms here, since formulas read their parameters from it.
fn {{ name }}_{{ loop.index0 }}(x: f32, p: Parameters) -> f32 {
  let a = {{ "keep_nan(x, clamp(x, -p.clip, p.clip))" if is_clipped else "x" }};
  return {{ formula }};
}
{% endfor %}
fn {{ name }}(x: f32, direction: u32) -> f32 {
{% if by_direction | length == 2 %}
{% set at = formulas | length + number %}
  if direction == 1u { return {{ name }}_1(x, Parameters(p.alpha{{ at }}, p.beta{{ at }}, p.clip)); }
{% endif %}
  return {{ name }}_0(x, Parameters(p.alpha{{ number }}, p.beta{{ number }}, p.clip));
}
{% endfor %}

// One hidden unit of one item, at one step.
struct Place { direction: u32, item: u32, unit: u32, time: u32 }

fn state(plane: u32, at: Place) -> u32 { return state_at(plane, at.direction, at.item) + at.unit; }

// Bias 0 is that of W, and bias 1 that of R.
fn bias(which: u32, gate: u32, at: Place) -> f32 {
{% if biases is defined %}
  return get_biases(((2u * at.direction + which) * {{ gates }}u + gate) * p.hidden + at.unit);
{% else %}
  return 0.0;
{% endif %}
}

fn from_input(gate: u32, at: Place) -> f32 {
  let row = at.time * p.time_stride + at.item * p.item_stride;
  return get_projected(((row * p.directions + at.direction) * {{ gates }}u + gate) * p.hidden + at.unit) + bias(0u, gate, at);
}

{# Declares from_stateN for each of these gates: the plane times R, plus R's bias. #}
{% macro from_state(plane, wanted) %}
{% for gate in wanted %}
  var from_state{{ gate }} = 0.0;
{% endfor %}
  for (var k = 0u; k < p.hidden; k++) {
    let factor = get_states(state_at({{ plane }}, at.direction, at.item) + k);
    let row = (at.direction * p.hidden + k) * {{ gates }}u;
{% for gate in wanted %}
    from_state{{ gate }} += factor * get_r((row + {{ gate }}u) * p.hidden + at.unit);
{% endfor %}
  }
{% for gate in wanted %}
  from_state{{ gate }} += bias(1u, {{ gate }}u, at);
{% endfor %}
{%- endmacro %}
{% if cell == "LSTM" %}
fn open_gate(gate: u32, from_state: f32, c: f32, at: Place) -> f32 {
  var total = from_input(gate, at) + from_state;
{% if peepholes is defined %}
  total += c * get_peepholes((3u * at.direction + gate) * p.hidden + at.unit);
{% endif %}
  return f(total, at.direction);
}

// The gates are in the order input, output, forget, cell.
fn next_hidden(at: Place) -> f32 {
{{ from_state("OPERAND", range(4)) }}
  let old = get_states(state(SECOND, at));
  let admitted = open_gate(0u, from_state0, old, at);
  let kept = {{ "1.0 - admitted" if couples_gates else "open_gate(2u, from_state2, old, at)" }};
  let c = kept * old + admitted * g(from_input(3u, at) + from_state3, at.direction);
  set_states(state(SECOND, at), c);
  return open_gate(1u, from_state1, c, at) * h(c, at.direction);
}
{% elif cell == "GRU" %}
{% if resets_first %}
fn reset_hidden(at: Place) -> f32 {
{{ from_state("OPERAND", [1]) }}
  return f(from_input(1u, at) + from_state1, at.direction) * get_states(state(HIDDEN, at));
}

{% endif %}
// The gates are in the order update, reset, hidden.
fn next_hidden(at: Place) -> f32 {
{% if resets_first %}
{{ from_state("OPERAND", [0]) }}
{{ from_state("SECOND", [2]) }}
{% else %}
{{ from_state("OPERAND", range(3)) }}
  from_state2 *= f(from_input(1u, at) + from_state1, at.direction);
{% endif %}
  let update = f(from_input(0u, at) + from_state0, at.direction);
  return (1.0 - update) * g(from_input(2u, at) + from_state2, at.direction) + update * get_states(state(HIDDEN, at));
}
{% else %}
fn next_hidden(at: Place) -> f32 {
{{ from_state("OPERAND", [0]) }}
  return f(from_input(0u, at) + from_state0, at.direction);
}
{% endif %}

{% if is_quantised %}
{% include "dynamic_levels.wgsl" %}

alias State = vec2<f32>;
fn merge(first: State, second: State) -> State { return vec2(min(first.x, second.x), max(first.y, second.y)); }
{% include "team.wgsl" %}

{% endif %}
{# A loop over this invocation's units. In the caller's statements `at` is the place, and `is_taken` is false once the
   item's sequence has ended. #}
{% macro each_unit() %}
    for (var n = local; n < units; n += WORKGROUP_SIZE) {
      let item = first_item + n / p.hidden;
      let is_taken = number < steps_of(item);
      let time = select(number, steps_of(item) - 1u - number, is_taken && direction >= p.first_backwards);
      let at = Place(direction, item, n % p.hidden, time);
      {{ caller() | trim | indent(6) }}
    }
{%- endmacro %}
fn run(thread: u32, local: u32) {
  let group = thread / WORKGROUP_SIZE;
  let direction = group % p.directions;
  let first_item = group / p.directions * p.together;
  let units = select(0u, p.together * p.hidden, thread < p.threads);
  for (var number = p.first_step; number < p.last_step; number++) {
{% if is_quantised %}
    var extremes = State();
{% call each_unit() %}
// A sequence that has ended counts as zeros, except for its initial state.
if is_taken || number == 0u { extremes = merge(extremes, State(get_states(state(HIDDEN, at)))); }
{% endcall +%}
    merge_team(extremes, local);
    workgroupBarrier();
    extremes = partial[0];
    workgroupBarrier();
{% endif %}
{% call each_unit() %}
let hidden = get_states(state(HIDDEN, at));
set_states(state(OPERAND, at), {{ "on_levels(hidden, extremes.x, extremes.y)" if is_quantised else "hidden" }});
{% endcall +%}
    storageBarrier();
{% if resets_first %}
{% call each_unit() %}
if is_taken { set_states(state(SECOND, at), reset_hidden(at)); }
{% endcall +%}
    storageBarrier();
{% endif %}
{% call each_unit() %}
var hidden = 0.0;
if is_taken {
  hidden = next_hidden(at);
  set_states(state(HIDDEN, at), hidden);
}
{% if y is defined %}
set_y(time * p.y_stride0 + direction * p.y_stride1 + item * p.y_stride2 + at.unit, hidden);
{% endif %}
{% endcall +%}
    storageBarrier();
  }
}

{# Where the passes of RNN, GRU and LSTM keep their states. Each plane has the axes [direction, item, unit]. #}
const HIDDEN = 0u;
// What R multiplies. It is a copy of the hidden state, which a step overwrites while other units still need it.
const OPERAND = 1u;
// LSTM's cell state, or GRU's hidden state times its reset gate.
const SECOND = 2u;

fn state_at(plane: u32, direction: u32, item: u32) -> u32 {
  return ((plane * p.directions + direction) * p.batch + item) * p.hidden;
}

fn steps_of(item: u32) -> u32 {
  return {{ "u32(get_lengths(item))" if lengths is defined else "p.steps" }};
}

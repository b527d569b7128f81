// GatedDeltaNet's state_update. A sequence's row holds the decays of its first tokens, then their keys, then their
// deltas. What is not captured is zero.
{% include "packed_sequences.wgsl" %}

// Element `at` of a part of a token's record, whose heads have `width` elements and are `padded` apart.
fn recorded(token: u32, start: u32, at: u32, width: u32, padded: u32) -> f32 {
  return get_records(token * p.pitch + start + at / width * padded + at % width);
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let row_length = p.capacity * (p.width0 + p.width1 + p.width2);
  let sequence = thread / row_length;
  var at = thread % row_length;
  var part = 0u;
  var width = p.width0;
{% for later in (1, 2) %}
  if part == {{ later - 1 }}u && at >= p.capacity * width {
    at -= p.capacity * width;
    part = {{ later }}u;
    width = p.width{{ later }};
  }
{% endfor %}
  let position = at / width;
  let token = first_token(sequence) + position;
  let is_active = {{ "get_switched_on(0u) != 0" if switched_on is defined else "true" }};
  var value = 0.0;
  if is_active && i32(position) < get_counts(sequence) && token < first_token(sequence + 1u) {
    if part == 0u {
      value = {{ "recorded(token, p.decay_start, at % width, p.decay_width, p.decay_padded)" if is_gated else "1.0" }};
    } else if part == 1u {
      value = recorded(token, p.key_start, at % width, p.key_width, p.key_padded);
    } else {
      value = get_deltas(sequence * p.capacity * width + at);
    }
  }
  set_y(thread, value);
}

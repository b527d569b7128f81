// A token of a sequence whose history is put before it.
fn token_at(sequence: u32, at: u32) -> Number {
  if at >= p.history { return get_a(sequence * p.length + at - p.history); }
  return {{ "get_past_ids(sequence * p.history + at)" if past_ids is defined else "get_filler(0u)" }};
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% if step == "present" %}
  set_y(thread, token_at(thread / p.history, p.length + thread % p.history));
{% else %}
  let heads = p.history * p.heads_per_order;
  let head = thread % heads;
  let token = thread / heads;
  let position = token % p.length;
  let stand_in = get_filler(0u);
  var hash = multiply(get_a(token), get_multipliers(0u));
  var is_cut_off = false;
  for (var shift = 1u; shift <= 1u + head / p.heads_per_order; shift++) {
    let earlier = token_at(token / p.length, p.history + position - shift);
{% if resets %}
    if equal(earlier, stand_in) { is_cut_off = true; }
{% endif %}
{% if segment_ids is defined %}
    if shift <= position && get_segment_ids(token - shift) != get_segment_ids(token) { is_cut_off = true; }
{% endif %}
    hash ^= multiply(select(earlier, stand_in, is_cut_off), get_multipliers(shift));
  }
  let row = modulo(hash, larger(get_vocab_sizes(head), ONE));
  set_y(thread, {{ "add(row, get_head_offsets(head))" if head_offsets is defined else "row" }});
{% endif %}
}

{% include "floats.wgsl" %}
{% include "int64.wgsl" %}
{% include "numbers.wgsl" %}

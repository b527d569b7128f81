{# Planned by causal_conv.py. `part` says which output this pass writes: "output", "state" or "update".
   A list of lengths or strides is in the order slot, item, position, channel. #}
{% from "lanes.wgsl" import store, store_numbers %}
// One output of a causal convolution. An invocation computes {{ y.lanes }} neighbouring elements.
{% include "floats.wgsl" %}

{% include "functions.wgsl" %}

{% include "packed_sequences.wgsl" %}

// `token` counts through all sequences. It is known only for the convolution's own output.
struct Place { slot: u32, item: u32, position: i32, channel: u32, token: u32 }

fn place_of(index: u32) -> Place {
  var at = Place();
{% for axis in axes %}
{% set coordinate = "index / p.y_stride%d %% p.y_length%d" % (axis, axis) %}
  at.{{ ("slot", "item", "position", "channel")[axis] }} = {{ "i32(%s)" % coordinate if axis == 2 else coordinate }};
{% endfor %}
{% if part == "output" and offsets is defined %}
  at.token = u32(at.position);
  var beyond = p.batch;
  while at.item + 1u < beyond {
    let middle = (at.item + beyond) / 2u;
    if first_token(middle) <= at.token { at.item = middle; } else { beyond = middle; }
  }
  at.position -= i32(first_token(at.item));
{% endif %}
  return at;
}

fn length_of(item: u32) -> i32 { return i32(first_token(item + 1u) - first_token(item)); }

// The bits of the input at some position of a sequence. Those before its start come from the end of the state.
fn sample(at: Place, position: i32) -> u32 {
  if position < 0 {
{% if state is defined %}
    let within = u32(position + p.history) * p.state_stride2 + at.channel * p.state_stride3;
    return bits_state(p.last_slot * p.state_stride0 + at.item * p.state_stride1 + within);
{% else %}
    return 0u;
{% endif %}
  }
  let start = {{ "first_token(at.item) * p.x_stride2" if offsets is defined else "at.item * p.x_stride1" }};
  return bits_x(start + u32(position) * p.x_stride2 + (at.channel + p.first_channel) * p.x_stride3);
}

{% if part == "state" %}
fn element(at: Place) -> u32 {
  // A slot of a window holds the state of some tokens ago, and zeros if there were no tokens then.
  let end = length_of(at.item) - i32(p.last_slot - at.slot);
{% if 0 in axes %}
  if end <= 0 { return 0u; }
{% endif %}
  return sample(at, end - p.history + at.position);
}
{% elif part == "update" %}
fn element(at: Place) -> u32 {
  if at.position >= {{ "min(length_of(at.item), get_counts(at.item))" if counts is defined else "length_of(at.item)" }} {
    return 0u;
  }
  return sample(at, at.position);
}
{% elif deltas is defined %}
// The definition rounds every step to the tensors' dtype.
fn stored(number: f32) -> f32 { return decode_y(encode_y(number)); }

fn product(at: Place, back: u32) -> f32 {
  let delta = get_deltas((at.token * p.projected_taps + p.delta_offset + back) * p.groups + at.channel / p.group_size);
  let coefficient = stored(get_weights(2u * at.channel + 1u - back) + delta);
  return stored(coefficient * decode_x(sample(at, at.position - i32(back))));
}

fn element(at: Place) -> f32 { return product(at, 0u) + stored(product(at, 1u) * get_mask(at.token)); }
{% else %}
fn element(at: Place) -> f32 {
  var total = {{ "get_bias(at.channel)" if bias is defined else "0.0" }};
  for (var tap = 0u; tap < p.taps; tap++) {
    let position = at.position - i32((p.taps - 1u - tap) * p.dilation);
    total += get_weights(at.channel * p.taps + tap) * decode_x(sample(at, position));
  }
  return {{ "gated(total, sigmoid(total))" if is_activated else "total" }};
}
{% endif %}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% for lane in range(y.lanes) %}
  let out{{ lane }} = element(place_of(min({{ y.lanes }}u * thread + {{ lane }}u, p.size - 1u)));
{% endfor %}
  {{ (store_numbers if part == "output" else store)(y, "thread", "out%d") }}
}

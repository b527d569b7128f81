{# Planned by prepare.py. #}
// A team takes one row from x to y, through whichever steps it has. Channels that x lacks become zeros.
fn biased(row: u32, head: u32, channel: u32) -> f32 {
  var number = f32(get_x(row + channel));
{% if code_scales is defined and not encodes %}
  number = (number - p.zero_code) * code_scale(head, channel);
{% endif %}
{% if bias is defined %}
  number += get_bias(p.first_bias + head * p.x_width + channel);
{% endif %}
  return number;
}

fn normalised(row: u32, head: u32, channel: u32, inverse_size: f32) -> f32 {
{% if norm_weights is defined %}
  return biased(row, head, channel) * inverse_size * get_norm_weights(channel);
{% else %}
  return biased(row, head, channel);
{% endif %}
}

fn turned(row: u32, head: u32, channel: u32, inverse_size: f32, position: u32) -> f32 {
{% if positions is defined %}
  let place = channel - p.first_turned;
  if place < 2u * p.pairs {
    let pair = {{ "place / 2u" if is_interleaved else "select(place, place - p.pairs, place >= p.pairs)" }};
    let channels = p.first_turned + pair_places(pair, p.pairs);
{% if frequencies is defined %}
    let angle = f32(position) * get_frequencies(pair);
    let turn = vec2(cosine(angle), sine(angle));
{% else %}
    let turn = vec2(get_cosines(position * p.pairs + pair), get_sines(position * p.pairs + pair));
{% endif %}
    let first = normalised(row, head, channels.x, inverse_size);
    let both = rotate(first, normalised(row, head, channels.y, inverse_size), turn.x, turn.y);
    return select(both.y, both.x, channel == channels.x);
  }
{% endif %}
  return normalised(row, head, channel, inverse_size);
}

{% if code_scales is defined %}
fn code_scale(head: u32, channel: u32) -> f32 { return get_code_scales((head * p.x_width + channel) * p.scale_step); }
{% endif %}
fn encoded(number: f32, head: u32, channel: u32) -> f32 {
{% if encodes %}
  // Drivers differ on what clamp makes of NaN.
  let scaled = quotient(number, code_scale(head, channel));
  let code = select(clamp(scaled, p.lowest_code, p.highest_code), 0.0, float_is_nan(scaled));
  return {{ "code" if y.number == "f32" else "round(code) + p.zero_code" }};
{% else %}
  return number;
{% endif %}
}

fn run(thread: u32, local: u32) {
  let member = local & (p.team - 1u);
  let index = min(thread, p.threads - 1u) / p.team;
  let head = index % p.heads;
  let token = index / p.heads % p.tokens;
  let batch = index / p.heads / p.tokens;
  let row = row_of_x(batch, head, token);
  let position = {{ "get_positions(index / p.heads)" if positions is defined else "0u" }};
{% if norm_weights is defined %}
  var squares = 0.0;
  for (var channel = member; channel < p.x_width; channel += p.team) {
    let number = biased(row, head, channel);
    squares += number * number;
  }
  _ = merge_team(squares, local);
  workgroupBarrier();
  let inverse_size = quotient(1.0, square_root(partial[local - member] / f32(p.x_width) + p.epsilon));
{% else %}
  let inverse_size = 1.0;
{% endif %}

  if thread >= p.threads { return; }
  for (var quad = member; 4u * quad < p.y_width; quad += p.team) {
    let channels = 4u * quad + vec4(0u, 1u, 2u, 3u);
    let kept = min(channels, vec4(p.x_width - 1u));
    let numbers = vec4(
{% for lane in "xyzw" %}
      encoded(turned(row, head, kept.{{ lane }}, inverse_size, position), head, kept.{{ lane }}),
{% endfor %}
    );
    set_quad_y(row_of_y(batch, head, token), quad, select(vec4(0.0), numbers, kept == channels));
  }
}

{% include "attention_rows.wgsl" +%}
{% include "floats.wgsl" +%}
{% include "functions.wgsl" +%}
{% if positions is defined %}
{% include "rotation.wgsl" +%}
{% endif %}
{% if norm_weights is defined %}
alias State = f32;
fn merge(a: State, b: State) -> State { return a + b; }
{% include "team.wgsl" %}
{% endif %}

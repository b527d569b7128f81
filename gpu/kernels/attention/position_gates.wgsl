{# Planned by gated_position_bias.py. #}
// The gates [batch, head, position] of GatedRelativePositionBias. An invocation takes one head of one token.
{% include "floats.wgsl" %}

{% include "functions.wgsl" %}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let token = thread / p.heads;
  let head = thread % p.heads;
  var totals = vec2(0.0);
  for (var column = 0u; column < p.half; column++) {
    var projected = vec2(0.0);
    for (var channel = 0u; channel < p.width; channel++) {
      var query = get_x_bias(head * p.width + channel);
      // The tokens after the last one are padding, and count as zeros.
      if token < p.tokens { query += get_x(thread * p.width + channel); }
      let at = 2u * p.half * channel + column;
      projected += query * vec2(get_weight(at), get_weight(at + p.half));
    }
    totals += projected + vec2(get_bias(column), get_bias(column + p.half));
  }
  let place = {{ "u32(get_offsets(token))" if offsets is defined else "token" }};
  let gate = sigmoid(totals.x) * (sigmoid(totals.y) * get_eco_a(head) - 1.0) + 2.0;
  set_gates((place / p.length * p.heads + head) * p.length + place % p.length, gate);
}

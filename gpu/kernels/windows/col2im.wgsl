// For each position of each axis, `covers` holds the offset of its first term and the number of its terms.
// An axis's positions begin at its p.row, and its terms are p.step apart.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  var rest = thread;
{% for axis in range(rank) | reverse %}
  let cover{{ axis }} = load_covers(p.row{{ axis }} + rest % p.length{{ axis }});
  rest /= p.length{{ axis }};
{% endfor %}
  let at0 = rest * p.channel_size;
  var total = identity();
{% for axis in range(rank) %}
  for (var turn{{ axis }} = 0u; turn{{ axis }} < cover{{ axis }}.y; turn{{ axis }}++) {
    let at{{ axis + 1 }} = at{{ axis }} + cover{{ axis }}.x + turn{{ axis }} * p.step{{ axis }};
{% endfor %}
    total = merge(total, lift(bits_x(at{{ rank }}), 0u));
{% for axis in range(rank) %}
  }
{% endfor %}
  put_y(thread, finish(total));
}

{% include "fold.wgsl" %}

{# Planned by linear_attention.py. #}
{% set quads = range((key_width + 3) // 4) %}
{% macro element(i) %}s{{ i // 4 }}.{{ "xyzw"[i % 4] }}{% endmacro %}
// The linear recurrence over some tokens. The columns of a state do not depend on each other, so an invocation keeps
// one in its registers, as the vectors s0, s1 and so on.
{% include "packed_sequences.wgsl" %}

// `at` counts the records' elements, and is a multiple of 4.
fn quad(at: u32) -> vec4<f32> { return bitcast<vec4<f32>>(load_records(at / 4u)); }
fn number(at: u32) -> f32 { return quad(at)[at % 4u]; }

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let column = thread % p.value_width;
  let head = thread / p.value_width % p.heads;
  let sequence = thread / p.value_width / p.heads;
  let state_size = {{ key_width }}u * p.value_width;
  let own = thread / p.value_width * state_size + column;
{% for n in quads %}
  var s{{ n }} = vec4<f32>();
{% endfor %}
{% for i in range(key_width) %}
  {{ element(i) }} = get_states(own + {{ i }}u * p.value_width);
{% endfor %}
  let first = first_token(sequence);
  let length = first_token(sequence + 1u) - first;
  for (var position = p.first_step; position < min(p.last_step, length); position++) {
    let record = (first + position) * p.pitch;
    let key = record + p.key_start + head * p.key_heads / p.heads * {{ 4 * quads | length }}u;
{% for n in quads %}
    let k{{ n }} = quad(key + {{ 4 * n }}u);
{% endfor %}
{% if decays == "head" %}
    let decay = number(record + p.decay_start + head);
{% for n in quads %}
    s{{ n }} *= decay;
{% endfor %}
{% elif decays == "element" %}
{% for n in quads %}
    s{{ n }} *= quad(record + p.decay_start + head * {{ 4 * quads | length }}u + {{ 4 * n }}u);
{% endfor %}
{% endif %}
    var delta = number(record + p.value_start + head * p.value_width + column);
{% if retrieves %}
    var retrieved = vec4<f32>();
{% for n in quads %}
    retrieved += s{{ n }} * k{{ n }};
{% endfor %}
    delta = number(record + p.rate_start + head * p.rate_heads / p.heads) * (delta - dot(retrieved, vec4(1.0)));
{% endif %}
{% for n in quads %}
    s{{ n }} += k{{ n }} * delta;
{% endfor %}
    for (var reader = head * p.group; reader < (head + 1u) * p.group; reader++) {
      let query = record + reader * p.query_heads / (p.heads * p.group) * {{ 4 * quads | length }}u;
      var read = vec4<f32>();
{% for n in quads %}
      read += s{{ n }} * quad(query + {{ 4 * n }}u);
{% endfor %}
      let row = (first + position) * p.heads * p.group + reader;
      set_y(row * p.value_width + column, p.scale * dot(read, vec4(1.0)));
    }
{% if kept is defined %}
    if position + p.kept_count >= length {
      let slot = (position + p.kept_count - length) * p.kept_stride0 + sequence * p.kept_stride1;
      let at = (slot * p.heads + head) * state_size + column;
{% for i in range(key_width) %}
      set_kept(at + {{ i }}u * p.value_width, {{ element(i) }});
{% endfor %}
    }
{% endif %}
{% if deltas is defined %}
    if position < p.capacity {
      set_deltas(((sequence * p.capacity + position) * p.heads + head) * p.value_width + column, delta);
    }
{% endif %}
  }
{% for i in range(key_width) %}
  set_states(own + {{ i }}u * p.value_width, {{ element(i) }});
{% endfor %}
}

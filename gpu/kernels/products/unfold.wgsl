{# Planned by unfold.py. #}
{% from "lanes.wgsl" import packed_unit %}
{% from "taps.wgsl" import look_up_tap, place_windows with context %}
// An invocation copies {{ slice_terms }} terms of four neighbouring windows. Padding becomes zeros.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let quads = p.columns / 4u;
  let quad = thread % quads;
  let first_term = thread / quads % p.slices * {{ slice_terms }}u;
  let matrix = thread / quads / p.slices;
  let columns = 4u * quad + vec4(0u, 1u, 2u, 3u);
  let starts = batch_b(matrix) + vec4({% for lane in "xyzw" %}columns_b(columns.{{ lane }}), {% endfor %});
{{ place_windows("columns") }}
  // All loads come before the first store, so that they are in flight together.
{% for n in range(slice_terms) %}
  var quad{{ n }} = vec4(0u);
  {
      let k = first_term + {{ n }}u;
{{ look_up_tap() }}
      let i = select(vec4(0u), starts + tap0.x, inside);
      quad{{ n }} = select(vec4(0u), vec4({% for lane in "xyzw" %}bits_b(i.{{ lane }}), {% endfor %}), inside);
  }
{% endfor %}
{% for n in range(slice_terms) %}
  if first_term + {{ n }}u < p.inner {
    store_y((matrix * p.inner + first_term + {{ n }}u) * quads + quad, {{ packed_unit(y, "quad%d[%%d]" % n) }});
  }
{% endfor %}
}

{% include "offsets.wgsl" %}

{# Planned by `sweep` in gather.py, for a template that defines `fn fetch(i)`: the i-th piece of the output. #}
{% from "lanes.wgsl" import store %}
// Each invocation fetches {{ count }} pieces, and stores them as one.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% for n in range(count) %}
  let piece{{ n }} = fetch(min(thread * {{ count }}u + {{ n }}u, p.last));
{% endfor %}
{% if x.itemsize == 4 %}
  store_y(thread, vec4(
{% for n in range(count) %}
    piece{{ n }},
{% endfor %}
  ));
{% else %}
  {{ store(y, "thread", "piece%d") }}
{% endif %}
}

{% import "fold_io.wgsl" as io %}
// Each invocation fetches {{ count }} pieces, and stores them as one.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% for n in range(count) %}
  let piece{{ n }} = {{ io.load(x, "piece_of(min(thread * %du + %du, p.last))" % (count, n)) }};
{% endfor %}
{% if x.itemsize == 4 %}
  store_y(thread, vec4({% for n in range(count) %}{{ ", " if n }}piece{{ n }}{% endfor %}));
{% else %}
  {{ io.store(y, "thread", "piece%d") }}
{% endif %}
}

{% include "addressing.wgsl" %}

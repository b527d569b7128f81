fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let count = get_counts(p.at);
{% for axis in range(rank) %}
  set_shape({{ axis }}u, {{ "count" if axis == counted_axis else "p.length%d" % axis }});
{% endfor %}
}

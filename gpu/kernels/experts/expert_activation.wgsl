fn at_most_limit(x: f32) -> f32 { return keep_nan(x, min(x, p.limit)); }

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let at = thread / p.inter * p.row_length + thread % p.inter * p.stride;
  let gate = {{ "at_most_limit(get_gates(at))" if limited == "gate" else "get_gates(at)" }};
  let activated = {{ "at_most_limit(%s)" % function if limited == "result" else function }};
{% if linears is defined %}
  let linear = get_linears(at + p.linear_start);
  set_y(thread, activated * ({{ "keep_nan(linear, clamp(linear, -p.limit, p.limit))" if limited else "linear" }} + p.beta));
{% else %}
  set_y(thread, activated);
{% endif %}
}

{% include "floats.wgsl" %}
{% include "functions.wgsl" %}

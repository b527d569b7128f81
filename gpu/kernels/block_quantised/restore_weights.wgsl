{% from "lanes.wgsl" import store_numbers %}
// Each invocation restores 8 neighbouring weights in each of {{ y.lanes }} rows, and stores them transposed.
// {{ across }} invocations in a row store side by side, and the next ones load the levels that follow theirs.
fn run(thread: u32, local: u32) {
  let unit = thread / {{ across }}u / p.eights * {{ across }}u + thread % {{ across }}u;
  let first = thread / {{ across }}u % p.eights * 8u;
  if unit >= p.units { return; }
{% for k in range(8) %}
{% for lane in range(y.lanes) %}
  let weight{{ k }}_{{ lane }} = weight_at(unit * {{ y.lanes }}u + {{ lane }}u, {{ "min(first + %du, p.length - 1u)" % k if groups is defined else "first + %du" % k }});
{% endfor %}
{% endfor %}
{% for k in range(8) %}
  if first + {{ k }}u < p.length { {{ store_numbers(y, "(first + %du) * p.units + unit" % k, "weight%d_%%d" % k) }} }
{% endfor %}
}

{% include "block_weights.wgsl" %}

{% from "lanes.wgsl" import load %}
// Copies the rows of x into y's longer rows, at column p.start. y's rows are longer by p.gap. Lengths count units.
fn run(thread: u32, local: u32) {
  let first = (thread - local) * {{ unroll }}u + local;
{% for k in range(unroll) %}
  let i{{ k }} = first + {{ k }}u * WORKGROUP_SIZE;
  let x{{ k }} = {{ load(x, "min(i%d, p.size - 1u)" % k) }};
{% endfor %}
{% set store = "put_y" if y.lanes == 1 else "store_y" %}
{% for k in range(unroll) %}
  if i{{ k }} < p.size { {{ store }}(p.start + i{{ k }} + i{{ k }} / p.row * p.gap, x{{ k }}); }
{% endfor %}
}

{% set v = x.lanes > 1 %}
// Copies the rows of x to the same columns of y's longer rows. Lengths count {{ "vectors" if v else "elements" }}.
fn run(thread: u32, local: u32) {
  let first = (thread - local) * {{ unroll }}u + local;
{% for k in range(unroll) %}
  let i{{ k }} = first + {{ k }}u * WORKGROUP_SIZE;
  let x{{ k }} = {{ "load_x" if v else "bits_x" }}(min(i{{ k }}, p.size - 1u));
{% endfor %}
{% for k in range(unroll) %}
  if i{{ k }} < p.size { {{ "store_y" if v else "put_y" }}(p.start + i{{ k }} + i{{ k }} / p.row * p.gap, x{{ k }}); }
{% endfor %}
}

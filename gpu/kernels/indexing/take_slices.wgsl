{% from "lanes.wgsl" import load %}
// There is an invocation for each piece of the largest output. Those beyond the real one do nothing.
fn run(thread: u32, local: u32) {
  let count = get_counts(p.at);
  let slice = thread / p.pieces;
  if slice >= p.outer * count { return; }
  let source = (slice / count * p.length + bits_positions(slice % count).x) * p.pieces + thread % p.pieces;
  {{ "put_y" if y.lanes == 1 else "store_y" }}(thread, {{ load(x, "source") }});
}

// Copies sixteen bytes for each invocation.
fn run(thread: u32, local: u32) {
  if thread < p.threads { store_y(thread, load_x(thread)); }
}

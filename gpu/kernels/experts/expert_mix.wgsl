fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let first = thread / p.hidden * p.k;
  var sum = 0.0;
  for (var route = first; route < first + p.k; route++) {
    sum += get_weights(route) * get_results(route * p.hidden + thread % p.hidden);
  }
  set_y(thread, sum);
}

// Gives each token its own row of cosines and of sines. Each pair takes them at the position of its stream.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let token = thread / p.pairs;
  let pair = thread % p.pairs;
  let cached = bits_positions(get_streams(pair) * p.tokens + token).x * p.pairs + pair;
  put_cosines(thread, bits_cos_cache(cached));
  put_sines(thread, bits_sin_cache(cached));
}

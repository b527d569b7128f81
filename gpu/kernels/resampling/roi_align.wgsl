// A team pools one bin. Each pair of numbers is a row and then a column.
fn run(thread: u32, local: u32) {
  let job = min(thread, p.threads - 1u) / p.team;
  let bins = vec2(p.bins0, p.bins1);
  let bin = vec2(job / bins.y, job) % bins;
  let channel = job / bins.y / bins.x % p.channels;
  let region = job / bins.y / bins.x / p.channels;
  let plane = (bits_images(region).x * p.channels + channel) * p.length0 * p.length1;

  let first = vec2(get_rois(4u * region + 1u), get_rois(4u * region));
  let last = vec2(get_rois(4u * region + 3u), get_rois(4u * region + 2u));
{% if is_half_pixel %}
  let start = first * p.scale - 0.5;
  let size = (last - first) * p.scale;
{% else %}
  let start = first * p.scale;
  let size = max((last - first) * p.scale, vec2(1.0));
{% endif %}
  // The size is rounded up first, which leaves a division of whole numbers that cannot be off.
  let adaptive = (vec2<u32>(max(ceil(size), vec2(0.0))) + bins - 1u) / bins;
  let samples = select(vec2(p.ratio), adaptive, p.ratio == 0u);
  let count = samples.x * samples.y;
  let spacing = size / vec2<f32>(bins * samples);

  var state = identity();
  for (var n = thread % p.team; n < count; n += p.team) {
    let sample = bin * samples + vec2(n / samples.y, n % samples.y);
    state = merge(state, sampled(plane, start + (vec2<f32>(sample) + 0.5) * spacing));
  }
  state = merge_team(state, local);
  if thread < p.threads && thread % p.team == 0u {
    set_y(job, select({{ "state / f32(count)" if pooling == "mean" else "state" }}, 0.0, count == 0u));
  }
}

fn sampled(plane: u32, at: vec2<f32>) -> f32 {
  let lengths = vec2(p.length0, p.length1);
  if any(at < vec2(-1.0)) || any(at > vec2<f32>(lengths)) { return 0.0; }
  let inside = clamp(at, vec2(0.0), vec2<f32>(lengths - 1u));
  let low = vec2<u32>(inside);
  let high = min(low + 1u, lengths - 1u);
  let far = inside - vec2<f32>(low);
  let near = 1.0 - far;
  let corners = vec4(
    weighted(plane + low.x * lengths.y + low.y, near.x * near.y),
    weighted(plane + low.x * lengths.y + high.y, near.x * far.y),
    weighted(plane + high.x * lengths.y + low.y, far.x * near.y),
    weighted(plane + high.x * lengths.y + high.y, far.x * far.y),
  );
{% if pooling == "largest corner" %}
  return merge(merge(corners.x, corners.y), merge(corners.z, corners.w));
{% else %}
  return corners.x + corners.y + corners.z + corners.w;
{% endif %}
}

// An infinity of no weight has no effect.
fn weighted(i: u32, weight: f32) -> f32 { return select(get_x(i) * weight, 0.0, weight == 0.0); }

alias State = f32;
{% if pooling == "mean" %}
fn identity() -> State { return 0.0; }
fn merge(a: State, b: State) -> State { return a + b; }
{% else %}
fn identity() -> State { return with_sign(infinity(), true); }
fn merge(a: State, b: State) -> State {
  return keep_nan(a, select(a, b, float_is_nan(b) | (float_key(b) > float_key(a))));
}
{% endif %}

{% include "team.wgsl" +%}
{% include "floats.wgsl" %}

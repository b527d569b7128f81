// Conv, plainly: each invocation sums the window of one output, in f32.
{% if "float16" in dtypes %}enable f16;{% endif %}
alias T = {{ X.element }};
struct Params {
  x_lengths: vec3<i32>,
  window: vec3<i32>,
  y_lengths: vec3<i32>,
  strides: vec3<i32>,
  dilations: vec3<i32>,
  @size(16) pads: vec3<i32>,
  count: u32,
  channels: i32,
  filters: i32,
  groups: i32,
  auto_pad: u32,
}
@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read> w: array<T>;
@group(0) @binding(3) var<storage, read> bias: array<T>;
@group(0) @binding(4) var<storage, read_write> y: array<T>;

const SAME_UPPER = 2u;
const SAME_LOWER = 3u;

fn volume(lengths: vec3<i32>) -> i32 { return lengths.x * lengths.y * lengths.z; }

fn position_of(index: i32, lengths: vec3<i32>) -> vec3<i32> {
  return vec3(index / lengths.z / lengths.y, index / lengths.z, index) % lengths;
}

fn padding_before() -> vec3<i32> {
  let reach = (p.y_lengths - 1) * p.strides + (p.window - 1) * p.dilations + 1;
  let lacking = max(reach - p.x_lengths, vec3(0));
  switch p.auto_pad {
    case SAME_UPPER: { return lacking / 2; }
    case SAME_LOWER: { return (lacking + 1) / 2; }
    default: { return p.pads; }
  }
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.count { return; }
  let plane = i32(i) / volume(p.y_lengths);
  let image = plane / p.filters;
  let out_channel = plane % p.filters;
  let group = out_channel / (p.filters / p.groups);
  let channels = p.channels / p.groups;
  let corner = position_of(i32(i), p.y_lengths) * p.strides - padding_before();
  let taps = volume(p.window);
  let x_plane = volume(p.x_lengths);

  var sum = {% if B %}f32(bias[out_channel]){% else %}0.0{% endif %};
  for (var tap = 0; tap < taps; tap++) {
    let at = corner + position_of(tap, p.window) * p.dilations;
    if any(at < vec3(0)) || any(at >= p.x_lengths) { continue; }
    let offset = (at.x * p.x_lengths.y + at.y) * p.x_lengths.z + at.z;
    let x_start = (image * p.channels + group * channels) * x_plane + offset;
    let w_start = out_channel * channels * taps + tap;
    for (var channel = 0; channel < channels; channel++) {
      sum += f32(x[x_start + channel * x_plane]) * f32(w[w_start + channel * taps]);
    }
  }
  y[i] = T(sum);
}

// Resize, plainly: each invocation computes one output from all of its taps.
struct Params {
  count: u32,
  rank: i32,
  mode: u32,
  transform: u32,
  rounding: u32,
  antialias: u32,
  exclude_outside: u32,
  a: f32,
  lengths: array<i32, 8>,
  resized: array<i32, 8>,
  // The scale of an axis is up / down.
  up: array<i32, 8>,
  down: array<i32, 8>,
}
@group(0) @binding(0) var<storage, read> p: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

const NEAREST = 0u;
const LINEAR = 1u;

// The source coordinate as a fraction: in floats, a tie could fall on either side.
fn coordinate(axis: i32, j: i32) -> vec2<i32> {
  let up = p.up[axis];
  let down = p.down[axis];
  let half_pixel = vec2((2 * j + 1) * down - up, 2 * up);
  switch p.transform {
    case 0u: { return half_pixel; }
    case 1u: { return select(vec2(0, 1), half_pixel, p.resized[axis] > 1); }
    case 2u: { return vec2(j * (p.lengths[axis] - 1), max(p.resized[axis] - 1, 1)); }
    default: { return vec2(j * down, up); }
  }
}

fn rounds_up(rest: i32, denominator: i32) -> bool {
  switch p.rounding {
    case 0u: { return 2 * rest > denominator; }
    case 1u: { return 2 * rest >= denominator; }
    case 2u: { return false; }
    default: { return rest > 0; }
  }
}

fn weight(distance: f32) -> f32 {
  let t = abs(distance);
  if p.mode == LINEAR { return max(1.0 - t, 0.0); }
  let a = p.a;
  if t <= 1.0 { return (t - 1.0) * ((a + 2.0) * t * t - t - 1.0); }
  return select(0.0, a * (t - 1.0) * (t - 2.0) * (t - 2.0), t < 2.0);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.count { return; }

  // On each axis: the element at or before the coordinate, how far past it that lies, and the taps.
  var whole: array<i32, 8>;
  var fraction: array<f32, 8>;
  var squeeze: array<f32, 8>;
  var taps: array<i32, 8>;
  var all_taps = 1;
  var rest = i32(i);
  for (var axis = p.rank - 1; axis >= 0; axis--) {
    let c = coordinate(axis, rest % p.resized[axis]);
    rest /= p.resized[axis];
    whole[axis] = (c.x + c.y) / c.y - 1;
    let past = c.x - whole[axis] * c.y;
    fraction[axis] = f32(past) / f32(c.y);
    let blurs = p.antialias == 1u && p.up[axis] < p.down[axis];
    squeeze[axis] = select(1.0, f32(p.up[axis]) / f32(p.down[axis]), blurs);
    taps[axis] = 2 * i32(ceil(f32(p.mode) / squeeze[axis]));
    if p.mode == NEAREST || (past == 0 && !blurs) {
      whole[axis] += i32(p.mode == NEAREST && rounds_up(past, c.y));
      taps[axis] = 1;
    }
    all_taps *= taps[axis];
  }

  var sum = 0.0;
  var total = 0.0;
  for (var tap = 0; tap < all_taps; tap++) {
    var w = 1.0;
    var at = 0;
    var left = tap;
    for (var axis = 0; axis < p.rank; axis++) {
      let step = left % taps[axis] - (taps[axis] - 1) / 2;
      left /= taps[axis];
      let source = whole[axis] + step;
      let inside = clamp(source, 0, p.lengths[axis] - 1);
      if taps[axis] > 1 {
        w *= weight((f32(step) - fraction[axis]) * squeeze[axis]);
        if p.exclude_outside == 1u && source != inside { w = 0.0; }
      }
      at = at * p.lengths[axis] + inside;
    }
    if all_taps == 1 {
      y[i] = x[at];
      return;
    }
    if w != 0.0 { sum += w * x[at]; }
    total += w;
  }
  y[i] = sum / total;
}

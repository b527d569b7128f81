// Pad, plainly: each invocation finds the source of one output. Elements are copied as bits.
struct Params {
  count: u32,
  rank: i32,
  mode: u32,
  lengths: array<i32, 8>,
  begins: array<i32, 8>,
  ends: array<i32, 8>,
}
@group(0) @binding(0) var<storage, read> p: Params;
@group(0) @binding(1) var<storage, read> x: array<u32>;
@group(0) @binding(2) var<storage, read> value: array<u32>;
@group(0) @binding(3) var<storage, read_write> y: array<u32>;

// Not negative for a negative `a`, on which drivers disagree about `%`.
fn modulo(a: i32, n: i32) -> i32 { return select(a % n, n - 1 - (-1 - a) % n, a < 0); }

// Where a position before, within or after `n` elements reads; -1 for the constant.
fn fold(position: i32, n: i32) -> i32 {
  switch p.mode {
    case 0u: { return select(-1, position, position >= 0 && position < n); }
    case 1u: {
      let period = max(2 * n - 2, 1);
      return min(modulo(position, period), modulo(-position, period));
    }
    case 2u: { return clamp(position, 0, n - 1); }
    default: { return modulo(position, n); }
  }
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.count { return; }
  var rest = i32(i);
  var at = 0;
  var stride = 1;
  for (var axis = p.rank - 1; axis >= 0; axis--) {
    let begin = p.begins[axis];
    let end = p.ends[axis];
    let padded = p.lengths[axis] + begin + end;
    // Negative pads crop first.
    let kept = p.lengths[axis] + min(begin, 0) + min(end, 0);
    let source = fold(rest % padded - max(begin, 0), kept);
    if source < 0 {
      y[i] = value[0];
      return;
    }
    at += (source - min(begin, 0)) * stride;
    stride *= p.lengths[axis];
    rest /= padded;
  }
  y[i] = x[at];
}

// GlobalMaxPool, plainly: a workgroup strides through one plane, then halves its results down to one.
struct Params { planes: u32, length: u32, channels: u32 }
@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<u32>;
@group(0) @binding(2) var<storage, read_write> y: array<u32>;

const MINUS_INFINITY = 0xff800000u;
var<workgroup> partial: array<u32, 64>;

// On bits, because max() may drop a NaN and flush a subnormal.
fn is_nan(a: u32) -> bool { return (a & 0x7fffffffu) > 0x7f800000u; }
fn order(a: u32) -> u32 { return select(a | 0x80000000u, ~a, a >= 0x80000000u); }
fn larger(a: u32, b: u32) -> u32 {
  if is_nan(a) || is_nan(b) { return 0x7fc00000u; }
  return select(a, b, order(b) > order(a));
}

@compute @workgroup_size(64)
fn main(
  @builtin(workgroup_id) group: vec3<u32>,
  @builtin(num_workgroups) groups: vec3<u32>,
  @builtin(local_invocation_index) local: u32,
) {
  let plane = group.y * groups.x + group.x;
  if plane >= p.planes { return; }
  var best = MINUS_INFINITY;
  for (var k = local; k < p.length; k += 64u) {
    best = larger(best, x[plane * p.length + k]);
  }
  partial[local] = best;
  for (var reach = 32u; reach > 0u; reach /= 2u) {
    workgroupBarrier();
    if local < reach { partial[local] = larger(partial[local], partial[local + reach]); }
  }
  if local == 0u { y[plane] = partial[0]; }
}

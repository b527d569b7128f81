// Softmax, plainly: a workgroup goes through one row three times, for its maximum, its sum and its outputs.
{% if "float16" in dtypes %}enable f16;{% endif %}
alias T = {{ input.element }};
struct Params { rows: u32, length: u32, stride: u32 }
@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read_write> y: array<T>;

const LOWEST = -0x1.fffffep+127f;
var<workgroup> partial: array<f32, 64>;

// The sum of all invocations' values, by halving. Every invocation must call it.
fn workgroup_sum(value: f32, local: u32) -> f32 {
  partial[local] = value;
  for (var reach = 32u; reach > 0u; reach /= 2u) {
    workgroupBarrier();
    if local < reach { partial[local] += partial[local + reach]; }
  }
  return workgroupUniformLoad(&partial[0]);
}

fn workgroup_max(value: f32, local: u32) -> f32 {
  partial[local] = value;
  for (var reach = 32u; reach > 0u; reach /= 2u) {
    workgroupBarrier();
    if local < reach { partial[local] = max(partial[local], partial[local + reach]); }
  }
  return workgroupUniformLoad(&partial[0]);
}

// exp() need not pass a NaN on, and only the bits show one reliably.
fn exponential(value: f32) -> f32 {
  return select(exp(value), value, (bitcast<u32>(value) & 0x7fffffffu) > 0x7f800000u);
}

@compute @workgroup_size(64)
fn main(
  @builtin(workgroup_id) group: vec3<u32>,
  @builtin(num_workgroups) groups: vec3<u32>,
  @builtin(local_invocation_index) local: u32,
) {
  let row = group.y * groups.x + group.x;
  if row >= p.rows { return; }
  let start = row / p.stride * p.length * p.stride + row % p.stride;

  // With the maximum taken off, no exponential overflows.
  var largest = LOWEST;
  for (var k = local; k < p.length; k += 64u) {
    largest = max(largest, f32(x[start + k * p.stride]));
  }
  largest = workgroup_max(largest, local);

  var sum = 0.0;
  for (var k = local; k < p.length; k += 64u) {
    sum += exponential(f32(x[start + k * p.stride]) - largest);
  }
  sum = workgroup_sum(sum, local);

  for (var k = local; k < p.length; k += 64u) {
    let at = start + k * p.stride;
    y[at] = T(exponential(f32(x[at]) - largest) / sum);
  }
}

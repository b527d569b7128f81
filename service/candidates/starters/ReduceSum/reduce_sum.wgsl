// ReduceSum, plainly: a workgroup strides through the terms of one sum, then halves its results down to one.
{% if "float16" in dtypes %}enable f16;{% endif %}
alias T = {{ data.element }};
struct Params {
  rows: u32,
  terms: u32,
  rank: i32,
  lengths: array<u32, 8>,
  axis_count: u32,
  axes: array<i32, 8>,
}
@group(0) @binding(0) var<storage, read> p: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read_write> y: array<T>;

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

// `row` counts along the axes that are kept, and `term` along those that have their bit in `summed`.
fn offset_of(row: u32, term: u32, summed: u32) -> u32 {
  var rest = vec2(row, term);
  var offset = 0u;
  var stride = 1u;
  for (var axis = p.rank - 1; axis >= 0; axis--) {
    let counter = (summed >> u32(axis)) & 1u;
    offset += rest[counter] % p.lengths[axis] * stride;
    rest[counter] /= p.lengths[axis];
    stride *= p.lengths[axis];
  }
  return offset;
}

@compute @workgroup_size(64)
fn main(
  @builtin(workgroup_id) group: vec3<u32>,
  @builtin(num_workgroups) groups: vec3<u32>,
  @builtin(local_invocation_index) local: u32,
) {
  let row = group.y * groups.x + group.x;
  if row >= p.rows { return; }
  var summed = 0u;
  for (var n = 0u; n < p.axis_count; n++) {
    summed |= 1u << u32((p.axes[n] + p.rank) % p.rank);
  }

  var sum = 0.0;
  for (var term = local; term < p.terms; term += 64u) {
    sum += f32(x[offset_of(row, term, summed)]);
  }
  sum = workgroup_sum(sum, local);
  if local == 0u { y[row] = T(sum); }
}

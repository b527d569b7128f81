// MatMul, plainly: each invocation sums the products of one output, in f32.
{% if "float16" in dtypes %}enable f16;{% endif %}
alias T = {{ A.element }};
struct Params {
  count: u32,
  rows: u32,
  columns: u32,
  terms: u32,
  batch_rank: i32,
  batch: array<u32, 6>,
  // In whole matrices, and 0 on a broadcast axis.
  a_strides: array<u32, 6>,
  b_strides: array<u32, 6>,
}
@group(0) @binding(0) var<storage, read> p: Params;
@group(0) @binding(1) var<storage, read> a: array<T>;
@group(0) @binding(2) var<storage, read> b: array<T>;
@group(0) @binding(3) var<storage, read_write> y: array<T>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.count { return; }
  let column = i % p.columns;
  let row = i / p.columns % p.rows;

  var rest = i / p.columns / p.rows;
  var a_matrix = 0u;
  var b_matrix = 0u;
  for (var axis = p.batch_rank - 1; axis >= 0; axis--) {
    let position = rest % p.batch[axis];
    rest /= p.batch[axis];
    a_matrix += position * p.a_strides[axis];
    b_matrix += position * p.b_strides[axis];
  }

  let a_start = (a_matrix * p.rows + row) * p.terms;
  let b_start = b_matrix * p.terms * p.columns + column;
  let terms = p.terms;
  let columns = p.columns;
  var sum = 0.0;
  for (var k = 0u; k < terms; k++) {
    sum += f32(a[a_start + k]) * f32(b[b_start + k * columns]);
  }
  y[i] = T(sum);
}

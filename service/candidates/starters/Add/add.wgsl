// Add, plainly: each invocation finds the two operands of one output. A broadcast axis has a stride of 0.
{% if "float16" in dtypes %}enable f16;{% endif %}
alias T = {{ A.element }};
struct Params {
  count: u32,
  rank: i32,
  lengths: array<u32, 8>,
  a_strides: array<u32, 8>,
  b_strides: array<u32, 8>,
}
@group(0) @binding(0) var<storage, read> p: Params;
@group(0) @binding(1) var<storage, read> a: array<T>;
@group(0) @binding(2) var<storage, read> b: array<T>;
@group(0) @binding(3) var<storage, read_write> c: array<T>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.count { return; }
  var rest = i;
  var a_at = 0u;
  var b_at = 0u;
  for (var axis = p.rank - 1; axis >= 0; axis--) {
    let position = rest % p.lengths[axis];
    rest /= p.lengths[axis];
    a_at += position * p.a_strides[axis];
    b_at += position * p.b_strides[axis];
  }
  c[i] = a[a_at] + b[b_at];
}

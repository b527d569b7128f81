// Sigmoid, plainly: one invocation for each element, which computes in f32.
{% if "float16" in dtypes %}enable f16;{% endif %}
alias T = {{ X.element }};
struct Params { count: u32 }
@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read_write> y: array<T>;

fn sigmoid(value: f32) -> f32 {
  // On bits, because exp() need not pass a NaN on.
  if (bitcast<u32>(value) & 0x7fffffffu) > 0x7f800000u { return value; }
  // The exponent is never positive, so nothing overflows.
  let small = exp(-abs(value));
  return select(1.0, small, value < 0.0) / (1.0 + small);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.count { return; }
  y[i] = T(sigmoid(f32(x[i])));
}

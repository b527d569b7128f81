// Each invocation turns one row of scores into weights.
{% if "float16" in dtypes %}enable f16;{% endif %}
@group(0) @binding(1) var<storage, read_write> scores: array<f32>;

const LOWEST = -0x1.fffffep+127f;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.rows { return; }
  let start = i * p.keys;
  let end = start + p.keys;

  var largest = LOWEST;
  for (var at = start; at < end; at++) {
    largest = max(largest, scores[at]);
  }
  var sum = 0.0;
  for (var at = start; at < end; at++) {
    let lowered = scores[at] - largest;
    // exp() need not pass a NaN on.
    scores[at] = select(exp(lowered), lowered, is_nan(lowered));
    sum += scores[at];
  }
  // A query that may see no key has weights of 0.
  if bitcast<u32>(sum) == 0u { return; }
  for (var at = start; at < end; at++) {
    scores[at] /= sum;
  }
}

{% include "common.wgsl" %}

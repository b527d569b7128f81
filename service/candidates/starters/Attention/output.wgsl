// Each invocation sums the weighted values of one channel, for one query.
{% if "float16" in dtypes %}enable f16;{% endif %}
@group(0) @binding(1) var<storage, read> weights: array<f32>;
@group(0) @binding(2) var<storage, read> v: array<T>;
@group(0) @binding(3) var<storage, read_write> y: array<T>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.rows * p.value_width { return; }
  let row = row_at(i / p.value_width);
  let channel = i % p.value_width;
  let start = i / p.value_width * p.keys;

  var sum = 0.0;
  for (var key = 0u; key < p.keys; key++) {
    let at = vector_at(row.batch, row.kv_head, p.kv_heads, key, p.keys) * p.value_width + channel;
    sum += weights[start + key] * f32(v[at]);
  }
  y[vector_at(row.batch, row.head, p.heads, row.query, p.queries) * p.value_width + channel] = T(sum);
}

{% include "common.wgsl" %}

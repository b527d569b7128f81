// Attention, plainly, in three passes. This one gives each invocation the score of one query for one key.
{% if "float16" in dtypes %}enable f16;{% endif %}
@group(0) @binding(1) var<storage, read> q: array<T>;
@group(0) @binding(2) var<storage, read> k: array<T>;
@group(0) @binding(3) var<storage, read> mask: array<{{ attn_mask.element if attn_mask else "u32" }}>;
@group(0) @binding(4) var<storage, read_write> scores: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.rows * p.keys { return; }
  let row = row_at(i / p.keys);
  let key = i % p.keys;
  let q_start = vector_at(row.batch, row.head, p.heads, row.query, p.queries) * p.width;
  let k_start = vector_at(row.batch, row.kv_head, p.kv_heads, key, p.keys) * p.width;

  var score = 0.0;
  for (var channel = 0u; channel < p.width; channel++) {
    score += f32(q[q_start + channel]) * f32(k[k_start + channel]);
  }
  score *= p.scale;
  // Some drivers' tanh() gives NaN far from 0.
  if p.softcap > 0.0 && !is_nan(score) { score = p.softcap * tanh(clamp(score / p.softcap, -15.0, 15.0)); }

  let at = dot(vec4(row.batch, row.head, row.query, key), p.mask_strides);
{% if attn_mask and attn_mask.dtype == "bool" %}
  // A bool takes one byte.
  if extractBits(mask[at / 4u], at % 4u * 8u, 8u) == 0u { score = minus_infinity(); }
{% elif attn_mask %}
  score += f32(mask[at]);
{% endif %}
  if p.is_causal != 0u && key > row.query { score = minus_infinity(); }
  scores[i] = score;
}

{% include "common.wgsl" %}

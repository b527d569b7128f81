// What the three passes share. They include it last, so that their own lines keep their numbers.
alias T = {{ Q.element }};
struct Params {
  mask_strides: vec4<u32>,
  rows: u32,
  heads: u32,
  kv_heads: u32,
  queries: u32,
  keys: u32,
  width: u32,
  value_width: u32,
  scale: f32,
  softcap: f32,
  is_causal: u32,
}
@group(0) @binding(0) var<uniform> p: Params;

// A row of the scores: one query of one head. Neighbouring heads may share their keys and values.
struct Row { batch: u32, head: u32, kv_head: u32, query: u32 }

fn row_at(index: u32) -> Row {
  let head = index / p.queries % p.heads;
  return Row(index / p.queries / p.heads, head, head / (p.heads / p.kv_heads), index % p.queries);
}

// Which vector of channels this is, in a tensor of so many heads and tokens.
fn vector_at(batch: u32, head: u32, heads: u32, token: u32, tokens: u32) -> u32 {
{% if Q.rank == 4 %}
  return (batch * heads + head) * tokens + token;
{% else %}
  return (batch * tokens + token) * heads + head;
{% endif %}
}

// WGSL has no constant for it.
fn minus_infinity() -> f32 {
  let bits = 0xff800000u;
  return bitcast<f32>(bits);
}

// On bits, because a compiler may assume that there is no NaN.
fn is_nan(value: f32) -> bool { return (bitcast<u32>(value) & 0x7fffffffu) > 0x7f800000u; }

// MatMulNBits, plainly: each invocation sums the products of one output, in f32.
// B has a row of levels for each column of the output, in blocks. A weight is (level - zero point) * scale.
{% if "float16" in dtypes %}enable f16;{% endif %}
alias T = {{ A.element }};
struct Params { count: u32, columns: u32, terms: u32, block_size: u32, blocks: u32 }
@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> a: array<T>;
@group(0) @binding(2) var<storage, read> levels: array<u32>;
@group(0) @binding(3) var<storage, read> scales: array<T>;
@group(0) @binding(4) var<storage, read> zero_points: array<{{ zero_points.element if zero_points else "u32" }}>;
@group(0) @binding(5) var<storage, read> bias: array<T>;
@group(0) @binding(6) var<storage, read_write> y: array<T>;

const BITS = {{ bits }}u;
const PER_BYTE = 8u / BITS;
const PER_WORD = 32u / BITS;

// The first level of a word lies in its lowest bits.
fn unpack(word: u32, index: u32) -> f32 { return f32(extractBits(word, index % PER_WORD * BITS, BITS)); }

fn zero_point(column: u32, block: u32) -> f32 {
{% if not zero_points %}
  return f32(1u << (BITS - 1u));
{% elif zero_points.dtype == "uint8" %}
  // Packed like the levels, with each column's filled up to whole bytes.
  let index = column * ((p.blocks + PER_BYTE - 1u) / PER_BYTE * PER_BYTE) + block;
  return unpack(zero_points[index / PER_WORD], index);
{% else %}
  return f32(zero_points[column * p.blocks + block]);
{% endif %}
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let i = id.y * groups.x * 64u + id.x;
  if i >= p.count { return; }
  let column = i % p.columns;
  let a_start = i / p.columns * p.terms;
  let b_start = column * p.blocks * p.block_size;

  var sum = {% if bias %}f32(bias[column]){% else %}0.0{% endif %};
  for (var block = 0u; block < p.blocks; block++) {
    let scale = f32(scales[column * p.blocks + block]);
    let zero = zero_point(column, block);
    // The last block may be short.
    let end = min((block + 1u) * p.block_size, p.terms);
    for (var k = block * p.block_size; k < end; k++) {
      let level = unpack(levels[(b_start + k) / PER_WORD], b_start + k);
      sum += f32(a[a_start + k]) * ((level - zero) * scale);
    }
  }
  y[i] = T(sum);
}

// LayerNormalization, plainly: a workgroup goes through one row three times, for its mean, its variance and its outputs.
{% if "float16" in dtypes %}enable f16;{% endif %}
alias T = {{ X.element }};
struct Params { rows: u32, length: u32, epsilon: f32 }
@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read> scale: array<T>;
@group(0) @binding(3) var<storage, read_write> y: array<T>;
{% if B %}{{ binding("B") }} var<storage, read> bias: array<T>;{% endif %}
{% if Mean %}{{ binding("Mean") }} var<storage, read_write> means: array<f32>;{% endif %}
{% if InvStdDev %}{{ binding("InvStdDev") }} var<storage, read_write> factors: array<f32>;{% endif %}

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

@compute @workgroup_size(64)
fn main(
  @builtin(workgroup_id) group: vec3<u32>,
  @builtin(num_workgroups) groups: vec3<u32>,
  @builtin(local_invocation_index) local: u32,
) {
  let row = group.y * groups.x + group.x;
  if row >= p.rows { return; }
  let start = row * p.length;

  var sum = 0.0;
  for (var k = local; k < p.length; k += 64u) {
    sum += f32(x[start + k]);
  }
  let mean = workgroup_sum(sum, local) / f32(p.length);

  // Of the deviations: the mean of the squares less the square of the mean would cancel.
  var squares = 0.0;
  for (var k = local; k < p.length; k += 64u) {
    let deviation = f32(x[start + k]) - mean;
    squares += deviation * deviation;
  }
  let factor = inverseSqrt(workgroup_sum(squares, local) / f32(p.length) + p.epsilon);

  for (var k = local; k < p.length; k += 64u) {
    y[start + k] = T((f32(x[start + k]) - mean) * factor * f32(scale[k]){% if B %} + f32(bias[k]){% endif %});
  }
  {% if Mean %}if local == 0u { means[row] = mean; }{% endif %}
  {% if InvStdDev %}if local == 0u { factors[row] = factor; }{% endif %}
}

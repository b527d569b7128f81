{% set per_byte = 8 // bits %}
// Each invocation turns {{ unit }} terms of a row of a into int8, with one step for their whole block.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let row = thread / p.units;
  let first = thread % p.units * {{ unit }}u;
  var peak_bits = 0u;
  for (var k = 0u; k < p.block; k += 16u) {
    let term = (first & ~(p.block - 1u)) + k;
{% for quad in range(4) %}
    let bits{{ quad }} = bitcast<vec4<u32>>(quad_of_a(row, term + {{ 4 * quad }}u)) & vec4(0x7fffffffu);
{% endfor %}
    let largest = max(max(bits0, bits1), max(bits2, bits3));
    peak_bits = max(peak_bits, max(max(largest.x, largest.y), max(largest.z, largest.w)));
  }
  // int8 has no NaN and no infinity, so the step carries them into the sums.
  let peak = from_bits(peak_bits);
  set_steps(thread, select(nan(), peak / 127.0, peak_bits < INFINITY_BITS));
  let divisor = select(peak, 1.0, peak_bits == 0u);

  // A word of a takes the terms whose levels lie at the same place in the four bytes of a word of weights.
{% for quad in range(unit // 4) %}
  let quad{{ quad }} = quad_of_a(row, first + {{ 4 * quad }}u);
{% endfor %}
{% for piece in range(unit // 16) %}
  store_int8({{ unit // 16 }}u * thread + {{ piece }}u, vec4(
{% for word in range(4 * piece, 4 * piece + 4) %}
{% set start = word // per_byte * per_byte * 4 + word % per_byte %}
    packed(vec4({% for k in range(start, start + 4 * per_byte, per_byte) %}quad{{ k // 4 }}[{{ k % 4 }}], {% endfor %}), divisor),
{% endfor %}
  ));
{% endfor %}
}

// Past the end of the sum, a is 0.
fn quad_of_a(row: u32, term: u32) -> vec4<f32> {
  let unit = load_a((row * p.terms + min(term, p.terms - 4u)) / 4u);
  let quad = vec4({% for k in range(4) %}decode_a(lane_a(unit, {{ k }}u)), {% endfor %});
  return select(vec4(0.0), quad, term < p.terms);
}

fn packed(x: vec4<f32>, peak: f32) -> u32 {
  let shares = vec4(quotient(x.x, peak), quotient(x.y, peak), quotient(x.z, peak), quotient(x.w, peak));
  return pack4xI8Clamp(vec4<i32>(round(shares * 127.0)));
}

{% include "floats.wgsl" %}

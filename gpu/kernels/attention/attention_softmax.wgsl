{# What the shaders that work out a softmax, or part of one, have in common. #}
{% include "floats.wgsl" +%}

// The peak of no scores. A peak stays finite, so that a hidden key's score can be measured from it.
const NO_PEAK = -0x1.fffffep+127f;
const HIDDEN_BITS = 0xff800000u;  // Minus infinity

// exp(score - peak). WGSL leaves exp open at minus infinity.
fn weights_of(scores: vec4<f32>, peaks: vec4<f32>) -> vec4<f32> {
  let below = scores - peaks;
  return select(exp(below), vec4(0.0), below < vec4(-104.0));
}
fn weight_of(score: f32, peak: f32) -> f32 { return weights_of(vec4(score), vec4(peak)).x; }

// What turns weights into probabilities. A query that sees no key has a total of 0, and gives zeros.
fn normalised(sums: vec4<f32>, total: f32) -> vec4<f32> {
  return select(sums * (1.0 / total), vec4(0.0), magnitude_bits(total) == 0u);
}

// Each part of the keys leaves a record for each query: a quad with its peak and total, and then its quads of sums.
fn record_of(part: u32, batch: u32, head: u32, token: u32) -> u32 {
  return (((batch * p.tokens + token) * p.heads + head) * p.parts + part) * (1u + p.value_quads);
}

{# The rotation of one pair, for any kernel that applies a rotary embedding. It needs the constant `is_interleaved`. #}
// Where the two elements of a pair lie in their head, of which `2 * pairs` elements are turned.
fn pair_places(pair: u32, pairs: u32) -> vec2<u32> {
{% if is_interleaved %}
  return vec2(2u * pair, 2u * pair + 1u);
{% else %}
  return vec2(pair, pair + pairs);
{% endif %}
}

fn rotate(first: f32, second: f32, cosine: f32, sine: f32) -> vec2<f32> {
  return vec2(first * cosine - second * sine, first * sine + second * cosine);
}


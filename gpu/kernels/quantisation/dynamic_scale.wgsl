{# A library for map.wgsl. Needs floats.wgsl. #}
// On the bits, since a compiler would move a factor of 0.5 out of the sum that it is to keep finite.
fn halved(size: f32) -> f32 {
  return from_bits(max(magnitude_bits(size), SMALLEST_NORMAL_BITS) - SMALLEST_NORMAL_BITS);
}

// The step that covers the range from -below to above in 255 steps, and 1 if that range is empty.
fn dynamic_scale(below: f32, above: f32) -> f32 {
  const HUGE_BITS = 0x7f000000u;  // 2^127
  let farthest = max(magnitude_bits(below), magnitude_bits(above));
  let may_overflow = farthest >= HUGE_BITS && farthest < INFINITY_BITS;
  let scale = select((below + above) / 255.0, (halved(below) + halved(above)) / 127.5, may_overflow);
  return select(scale, 1.0, farthest == 0u);
}

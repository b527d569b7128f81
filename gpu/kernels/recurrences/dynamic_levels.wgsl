// x after DynamicQuantizeLinear and DequantizeLinear, for a tensor whose extremes are `least` and `greatest`.
fn on_levels(x: f32, least: f32, greatest: f32) -> f32 {
  let low = min(least, 0.0);
  let high = max(greatest, 0.0);
  let scale = select(1.0, (high - low) / 255.0, high > low);
  let zero = round(-low / scale);
  return clamp(round(x / scale), -zero, 255.0 - zero) * scale;
}

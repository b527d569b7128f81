// x after DynamicQuantizeLinear and DequantizeLinear, for a tensor whose extremes are `least` and `greatest`.
fn on_levels(x: f32, least: f32, greatest: f32) -> f32 {
  let low = min(least, 0.0);
  let high = max(greatest, 0.0);
  let scale = (high - low) / 255.0;
  // A subnormal scale may be flushed to zero, and levels so fine change nothing.
  if scale < 0x1p-126f { return x; }
  let zero = round(-low / scale);
  return clamp(round(x / scale), -zero, 255.0 - zero) * scale;
}

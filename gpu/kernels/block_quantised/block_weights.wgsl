{# A library for the views, uniforms and constants of a StoredWeights. `weight_at` needs levels in single words. #}
{% set per_byte, per_word = 8 // bits, 32 // bits %}
// A block holds a multiple of 8 weights. Saying so lets the compiler share the work of 8 neighbours.
fn block_of(position: u32) -> u32 {
  return {{ "u32(get_groups(position))" if groups is defined else "(position / 8u) >> p.eights_shift" }};
}

fn scale_of(row: u32, block: u32) -> f32 {
{% if has_rows_of_words %}
  // Rows begin at a word, so the compiler finds the block's place in its word once for all of them.
  return decode_scales(lane_scales(load_scales(row * (p.blocks / 2u) + block / 2u), block));
{% else %}
  return get_scales(row * p.blocks + block);
{% endif %}
}

fn zero_of(row: u32, block: u32) -> f32 {
{% if zeros is not defined %}
  return {{ default_zero }}.0;
{% elif zeros.dtype == "uint8" %}
  let byte = bits_zeros(row * p.zero_bytes + block / {{ per_byte }}u);
  return f32((byte >> (block % {{ per_byte }}u * {{ bits }}u)) & {{ 2 ** bits - 1 }}u);
{% else %}
  return get_zeros(row * p.blocks + block);
{% endif %}
}

// What the level in one lane of a word stands for, before it is scaled.
fn number_of(word: u32, lane: u32, zero: f32) -> f32 {
  let level = (word >> ({{ "(lane ^ 1u)" if codebook is defined else "lane" }} * {{ bits }}u)) & {{ 2 ** bits - 1 }}u;
  return {{ "get_codebook(level)" if codebook is defined else "f32(level) - zero" }};
}
{% if levels.lanes == 1 %}

fn weight_at(row: u32, position: u32) -> f32 {
  let block = block_of(position);
  let i = ((row * p.blocks) << p.eights_shift) * 8u + position;
  return number_of(load_levels(i / {{ per_word }}u), i % {{ per_word }}u, zero_of(row, block)) * scale_of(row, block);
}
{% endif %}

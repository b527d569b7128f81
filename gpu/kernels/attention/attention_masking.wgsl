{# From the product of a query and a key to their score. Planned by problem.py. #}
{% include "attention_rows.wgsl" +%}
{% include "attention_softmax.wgsl" +%}
{% if has_softcap %}
{% include "functions.wgsl" +%}
{% endif %}

// The queries that share a head of keys are numbered token by token, so that neighbours see nearly the same keys.
struct Query { batch: u32, head: u32, token: u32 }

fn query_at(batch: u32, key_head: u32, row: u32) -> Query {
  return Query(batch, key_head * p.group + row % p.group, row / p.group);
}

// The keys that a query's window holds: the first, and the one after the last. Neither falls as `token` rises.
fn window_of(sequence: Sequence, token: u32) -> vec2<u32> {
  let position = bitcast<i32>(sequence.query_position + token);
  let ends = vec2(position - p.before, position + p.after + 1);
  return vec2<u32>(min(max(ends, vec2(i32(sequence.past_from))), vec2(i32(sequence.key_end))));
}

// Likewise for all of the tokens from `first` to `last`. Padding sees nothing.
fn window_of_tokens(sequence: Sequence, first: u32, last: u32) -> vec2<u32> {
  let ends = vec2(window_of(sequence, first).x, window_of(sequence, min(last, sequence.queries - 1u)).y);
  return select(vec2(0u), ends, first < sequence.queries);
}

fn is_within(window: vec2<u32>, key: u32) -> bool { return (key >= window.x) & (key < window.y); }

fn capped(score: f32) -> f32 {
{% if has_softcap %}
  return p.softcap * hyperbolic_tangent(score * p.inverse_softcap);
{% else %}
  return score;
{% endif %}
}

{% macro element(table) %}
p.{{ table }}_offset + query.batch * p.{{ table }}_stride0 + query.head * p.{{ table }}_stride1 + token * p.{{ table }}_stride2 + key * p.{{ table }}_stride3
{%- endmacro %}
// Caps a scaled score and applies every mask.
fn masked(scaled: f32, sequence: Sequence, query: Query, wanted_key: u32) -> f32 {
  var is_hidden = !is_within(window_of(sequence, query.token), wanted_key) | (query.token >= sequence.queries);
  var score = capped(scaled);
  // The tables need not have an element for a hidden key.
  let key = select(wanted_key, 0u, is_hidden);
  let token = select(query.token, 0u, is_hidden);
{% if bias is defined %}
  let added = f32(get_bias({{ element("bias") }}));
  is_hidden |= bitcast<u32>(added) == HIDDEN_BITS;
  score += added;
{% endif %}
{% if filters %}
  var is_filtered = !is_within(vec2(sequence.unpadded_from, sequence.unpadded_end), key);
{% if mask is defined %}
  is_filtered |= i32(get_mask({{ element("mask") }})) <= 0;
{% endif %}
  is_hidden |= is_filtered & (p.filter_bits == HIDDEN_BITS);
  score += select(0.0, from_bits(p.filter_bits), is_filtered);
{% endif %}
{% if kept_blocks is defined %}
  let block_row = query.head % p.layouts * p.blocks + (sequence.query_position + token) / p.block;
  is_hidden |= get_kept_blocks(block_row * p.blocks + key / p.block) == 0u;
{% endif %}
{% if block_table is defined %}
  is_hidden |= get_block_table(query.batch * p.pages + key / p.page_size) < 0;
{% endif %}
  return from_bits(select(bitcast<u32>(score), HIDDEN_BITS, is_hidden));
}

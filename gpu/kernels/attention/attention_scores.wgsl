{# Planned by scores.py. `stage` is the name of a Stage before the last. #}
// Each invocation works out one element of the optional output of scores, [batch, head, query, key].
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let key = thread % p.columns;
  let row = thread / p.columns;
  let query = Query(row / p.tokens / p.heads, row / p.tokens % p.heads, row % p.tokens);
  let sequence = sequence_at(query.batch);

  let exists = is_within(vec2(sequence.past_from, sequence.end), key) & (query.token < sequence.queries);
  var products = vec4(0.0);
  if exists {
    let q_row = row_of_q(query.batch, query.head, sequence.first_token + query.token);
    let k_row = row_of_k(query.batch, query.head / p.group, sequence.key_row + key);
    for (var quad = 0u; quad < p.q_width / 4u; quad++) {
      products = fma(numbers_of_q(load_q(q_row + quad)), numbers_of_k(load_k(k_row + quad)), products);
    }
  }
  let scaled = (products.x + products.y + products.z + products.w) * p.scale;
{% if stage == "MASKED" %}
  set_scores(thread, masked(scaled, sequence, query, key));
{% else %}
  set_scores(thread, select(from_bits(HIDDEN_BITS), {{ "capped(scaled)" if stage == "CAPPED" else "scaled" }}, exists));
{% endif %}
}

{% include "attention_masking.wgsl" %}

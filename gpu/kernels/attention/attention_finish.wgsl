{# Part of attention_tiles.wgsl and attention_decode.wgsl: where their queries come from and their sums go. #}
{% include "attention_masking.wgsl" +%}

// Padding repeats the last query, if there is one.
fn query_row(sequence: Sequence, query: Query) -> u32 {
  let row = row_of_q(query.batch, query.head, sequence.first_token + min(query.token, sequence.queries - 1u));
  return select(0u, row, sequence.queries > 0u);
}

// Stores four channels of a query's weighted values: in the output, or in the record of one part of its keys.
fn finish(sequence: Sequence, query: Query, part: u32, quad: u32, peak: f32, total: f32, sums: vec4<f32>) {
  if query.token >= sequence.outputs || quad >= p.value_quads { return; }
  let is_real = query.token < sequence.queries;
{% if records is defined %}
  let record = record_of(part, query.batch, query.head, query.token);
  if quad == 0u { store_records(record, bitcast<vec4<u32>>(vec4(peak, select(0.0, total, is_real), 0.0, 0.0))); }
  store_records(record + 1u + quad, bitcast<vec4<u32>>(sums));
{% else %}
  let row = row_of_y(query.batch, query.head, sequence.first_token + query.token);
  set_quad_y(row, quad, normalised(sums, select(0.0, total, is_real)));
{% endif %}
}

{% from "lanes.wgsl" import lane, load, store_numbers %}
// Adds up one unit of a token's embeddings. Its ids are known to be in range.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let token = thread / p.units;
  let column = thread % p.units;
  let word_embedding_row = bits_input_ids(token);
{% if position_ids is defined %}
  let position_embedding_row = bits_position_ids(token % p.positions);
{% else %}
  let position_embedding_row = token % p.positions;
{% endif %}
  let segment_embedding_row = {{ "bits_segment_ids(token)" if segment_ids is defined else "0u" }};
{% set tables = [word_embedding, position_embedding, segment_embedding] | select("defined") | list %}
{% for table in tables %}
  let {{ table.name }} = {{ load(table, table.name ~ "_row * p.units + column") }};
{% endfor %}
{% for k in range(sums.lanes) %}
  let sum{{ k }} = {% for table in tables %}decode_{{ table.name }}({{ lane(table, table.name, k) }}){{ " + " if not loop.last }}{% endfor %};
{% endfor %}
  {{ store_numbers(sums, "thread", "sum%d") }}
}

{# Planned by caches.py. #}
{% from "lanes.wgsl" import load %}
{% set is_single = joined.lanes == 1 %}
// Each invocation moves one unit into a sequence's keys or values: from the past ones, from the new ones, or zeros.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let unit = thread % p.units;
  var index = thread / p.units;
  let row = index % p.rows;
  index /= p.rows;
  let head = index % p.heads;
  let batch = index / p.heads;
  let sequence = sequence_at(batch);
  let position = row + select(sequence.past_from, sequence.present_from, p.is_present != 0u);

  var moved = {{ "0u" if is_single else joined.unit ~ "()" }};
{% if block_table is defined %}
  if position < sequence.end {
    let page = get_block_table(batch * p.pages + position / p.page_size);
    if page >= 0 { moved = {{ load(past, "row_of_past(u32(page), head, position % p.page_size) + unit") }}; }
  }
{% else %}
{% if past is defined %}
  if position < sequence.past {
{% if beams is defined %}
    let source = batch - batch % p.beams + u32(get_beams(batch * p.beam_positions + position));
{% else %}
    let source = batch;
{% endif %}
    moved = {{ load(past, "row_of_past(source, head, position - sequence.past_from) + unit") }};
  }
{% endif %}
  if position >= sequence.past && position < sequence.end {
    moved = {{ load(added, "row_of_added(batch, head, sequence.first_token + position - sequence.past) + unit") }};
  }
{% endif %}
  {{ "put" if is_single else "store" }}_joined(row_of_joined(batch, head, row) + unit, moved);
}

{% include "attention_rows.wgsl" %}

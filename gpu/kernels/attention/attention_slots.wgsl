{# Planned by caches.py. #}
{% from "lanes.wgsl" import load %}
// Each invocation moves one unit of a new token into its slot in a pool of pages.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let unit = thread % p.units;
  let head = thread / p.units % p.heads;
  let token = thread / p.units / p.heads;
  let slot = get_slots(token);
  if slot < 0 { return; }
  let row = row_of_pool(u32(slot) / p.page_size, head, u32(slot) % p.page_size);
  {{ "put" if pool.lanes == 1 else "store" }}_pool(row + unit, {{ load(added, "row_of_added(0u, head, token) + unit") }});
}

{% include "attention_rows.wgsl" %}

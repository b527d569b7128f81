{# Part of sample.wgsl. #}
// Rows begin anywhere within a unit of memory, so each stored unit is cut from two neighbouring slots.
// The slots end with the row. One more repeats its first columns, and stages them beside the end of the row above.
const HELPERS = {{ helpers }}u;
var<workgroup> stage: array<{{ y.unit }}, {{ rows.size }}u * WORKGROUP_SIZE>;
fn is_repeat() -> bool { return column_group + 1u == p.column_groups; }

fn stage_unit(r: u32, local: u32, unit: {{ y.unit }}) {
  if (r > 0u) | !is_repeat() { stage[r * WORKGROUP_SIZE + local - select(0u, WORKGROUP_SIZE, is_repeat())] = unit; }
}

fn store_staged(local: u32, line: u32, height: u32) {
  if (local + HELPERS >= WORKGROUP_SIZE) | is_repeat() { return; }
  if column_group + 2u == p.column_groups {
    // What follows the block's last row is in the first two slots of the next block.
    let head = unit_from(p.lead, stage[local + 2u], stage[local + 3u]);
    stage[(min(height, {{ rows.size }}u) - 1u) * WORKGROUP_SIZE + local + 1u] = head;
  }
  // A unit that begins before the row belongs to the row above.
  let least_skip = select(0u, p.lead, column_group == 0u);
  var first = line * p.width + column_group * {{ y.lanes }}u - p.lead;
{% for r in range(rows.size) %}
  {
    let skip = (0u - first) % {{ y.lanes }}u;
    let unit = unit_from(skip, stage[{{ r }}u * WORKGROUP_SIZE + local], stage[{{ r }}u * WORKGROUP_SIZE + local + 1u]);
    if ({{ r }}u < height) & (skip >= least_skip) { store_y((first + skip) / {{ y.lanes }}u, unit); }
    first += p.width;
  }
{% endfor %}
}

// The unit that begins `skip` lanes into `own`.
fn unit_from(skip: u32, own: {{ y.unit }}, next: {{ y.unit }}) -> {{ y.unit }} {
{% for n in range(2 * y.words) %}
  var word{{ n }} = {{ "own" if n < y.words else "next" }}{{ "[%d]" % (n % y.words) if y.words > 1 }};
{% endfor %}
{% for step in (2, 1) if step < y.words %}
{% for n in range(y.words + step) %}
  word{{ n }} = select(word{{ n }}, word{{ n + step }}, (skip & {{ step * y.per_word }}u) != 0u);
{% endfor %}
{% endfor %}
  return {{ y.unit }}({% for n in range(y.words) %}{{ ", " if n }}{{ pack.straddling(y, "word%d" % n, "word%d" % (n + 1), "skip") }}{% endfor %});
}

{# Part of sample.wgsl. #}
// A row may begin anywhere within a unit of memory. So blocks are staged in workgroup memory, and each unit that is
// stored is cut from two neighbouring slots. A row's slots are laid out so that the last ends with the row.
// One extra slot repeats the row's first columns, and stages them beside the end of the row above.
const HELPERS = {{ helpers }}u;
var<workgroup> stage: array<{{ y.unit }}, {{ rows.size }}u * WORKGROUP_SIZE>;
fn is_repeat() -> bool { return column_group + 1u == p.column_groups; }

fn stage_unit(r: u32, local: u32, unit: {{ y.unit }}) {
  if (r > 0u) | !is_repeat() {
    // The repeating slot stages its units one row higher.
    stage[r * WORKGROUP_SIZE + local - select(0u, WORKGROUP_SIZE, is_repeat())] = unit;
  }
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
{% if y.words == 1 %}
  var word0 = own;
  var word1 = next;
{% else %}
{% for n in range(y.words) %}
  var word{{ n }} = own[{{ n }}];
{% endfor %}
{% for n in range(y.words) %}
  var word{{ y.words + n }} = next[{{ n }}];
{% endfor %}
{% endif %}
{% for distance in (2, 1) if distance < y.words %}
  // Skip {{ distance }} whole words, if `skip` has that bit.
{% for n in range(y.words + distance) %}
  word{{ n }} = select(word{{ n }}, word{{ n + distance }}, (skip & {{ distance * y.per_word }}u) != 0u);
{% endfor %}
{% endfor %}
  return {{ y.unit }}(
{% for n in range(y.words) %}
    {{ straddling_word(y, "word%d" % n, "word%d" % (n + 1), "skip") }},
{% endfor %}
  );
}


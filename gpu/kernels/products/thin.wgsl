{# Planned by thin.py. In one step an invocation takes `terms` terms of a strip of columns. b's vectors lie `along_sum`,
   or else each is as wide as the strip. #}
{% set terms, teams = a.lanes, workgroup_size // team %}
{% set quads = 1 if along_sum else b.lanes // 4 %}
{# Neighbouring invocations read neighbouring vectors of b: as one team, or else as members of different teams. #}
{% set apart = 1 if along_sum else teams %}
// A team of {{ team }} invocations, which lie {{ apart }} apart, multiplies all rows of a by a strip of {{ 4 * quads }} of b's columns.
var<workgroup> partial: array<Quad, WORKGROUP_SIZE>;
var<workgroup> quarters: array<array<array<Quad, {{ teams }}>, 4>, {{ rows * quads }}>;

fn run(thread: u32, local: u32) {
  let member = local / {{ apart }}u % {{ team }}u;
  let own_team = {{ "local / %du" % team if along_sum else "local %% %du" % teams }};
  let slot = thread / WORKGROUP_SIZE * {{ teams }}u + own_team;
  let first_column = slot % p.strips * {{ 4 * quads }}u;
  let matrix = slot / p.strips % p.batch;
  let part = slot / p.strips / p.batch;
{% for row in range(rows) %}
  let a_start{{ row }} = (batch_a(matrix) + rows_a({{ row }}u)) / {{ terms }}u;
{% endfor %}
{% for n in range(rows * quads) %}
  var sum{{ n }} = Quad();
{% endfor %}
{% for column in range(4 if along_sum else 1) %}
  let b_start{{ column }} = (batch_b(matrix) + columns_b(min(first_column + {{ column }}u, p.columns - 1u))) / {{ b.lanes }}u;
{% endfor %}

  // An invocation past the last part starts past the end.
  let end = min((part + 1u) * p.part_steps, p.steps);
  for (var step = part * p.part_steps + member; step < end; step += {{ team }}u) {
    let k = step * {{ terms }}u;
{% for row in range(rows) %}
    let a{{ row }} = load_a(a_start{{ row }} + inner_a(k) / {{ terms }}u);
{% endfor %}
    let b_offset = inner_b(k) / {{ b.lanes }}u;
{% for line in range(4 if along_sum else terms) %}
    let b{{ line }} = load_b(b_offset + {{ "b_start%d" % line if along_sum else "b_start0 + %du * p.term_step" % line }});
{% endfor %}
{% for term in range(terms) %}
{% for quad in range(quads) %}
    let columns{{ term }}_{{ quad }} = Quad(
{% for column in range(4 * quad, 4 * quad + 4) %}
      number_b({{ "b%d, %du" % ((column, term) if along_sum else (term, column)) }}),
{% endfor %}
    );
{% for row in range(rows) %}
{% set sum = "sum%d" % (row * quads + quad) %}
    {{ sum }} = add_product({{ sum }}, number_a(a{{ row }}, {{ term }}u), columns{{ term }}_{{ quad }});
{% endfor %}
{% endfor %}
{% endfor %}
  }

  // The sums meet in workgroup memory a quad at a time, since a GPU runs fewer workgroups the more of it they take.
  // Each of a team's first four members adds up a quarter of them, and at last finishes one quad.
{% for n in range(rows * quads) %}
  partial[local] = sum{{ n }};
  workgroupBarrier();
  if member < 4u { quarters[{{ n }}][member][own_team] = quarter(local); }
  workgroupBarrier();
{% endfor %}
  if member >= {{ rows * quads }}u || part >= p.parts { return; }
  let total = {% for n in range(4) %}{{ " + " if n }}quarters[member][{{ n }}][own_team]{% endfor %};
  let columns = first_column + member % {{ quads }}u * 4u + vec4(0u, 1u, 2u, 3u);
  finish(member / {{ quads }}u, place(matrix, part, columns), total);
}

// The sum of every fourth member's `partial`, from this one's on.
fn quarter(local: u32) -> Quad {
  var sums = partial[local];
  for (var other = 4u; other < {{ team }}u; other += 4u) { sums += partial[local + other * {{ apart }}u]; }
  return sums;
}

{% include "matrix_results.wgsl" %}

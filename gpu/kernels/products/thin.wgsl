{# Planned by thin.py. In one step an invocation takes `lanes` terms, of four columns if b's vectors lie `along_sum`,
   and otherwise of `lanes` columns. #}
{% set lanes = b.lanes %}
{% set quads = 1 if along_sum else lanes // 4 %}
// A team of p.team invocations, which lie p.apart from each other, multiplies all rows of a by one strip of b's columns.
var<workgroup> partial: array<array<Quad, WORKGROUP_SIZE>, {{ quads }}>;

fn run(thread: u32, local: u32) {
  let member = local / p.apart % p.team;
  let slot = thread / (p.apart * p.team) * p.apart + local % p.apart;
  let first_column = slot % p.strips * {{ 4 * quads }}u;
  let matrix = slot / p.strips % p.batch;
  let part = slot / p.strips / p.batch;
{% for row in range(rows) %}
  let a_start{{ row }} = batch_a(matrix) + rows_a({{ row }}u);
{% for quad in range(quads) %}
  var sum{{ row }}_{{ quad }} = Quad();
{% endfor %}
{% endfor %}
{% for line in range(4 if along_sum else 1) %}
  let b_start{{ line }} = batch_b(matrix) + columns_b(min(first_column + {{ line }}u, p.columns - 1u));
{% endfor %}

  // An invocation past the last part starts past the end.
  let end = min((part + 1u) * p.part_steps, p.steps);
  for (var step = part * p.part_steps + member; step < end; step += p.team) {
    let k = step * {{ lanes }}u;
{% for row in range(rows) %}
    let a{{ row }} = load_a((a_start{{ row }} + inner_a(k)) / {{ lanes }}u);
{% endfor %}
{% for line in range(4 if along_sum else lanes) %}
{% set offset = "b_start%d + inner_b(k)" % line if along_sum else "b_start0 + inner_b(k + %du)" % line %}
    let b{{ line }} = load_b(({{ offset }}) / {{ lanes }}u);
{% endfor %}
{% for term in range(lanes) %}
{% for quad in range(quads) %}
    let columns{{ term }}_{{ quad }} = Quad(
{% for column in range(4 * quad, 4 * quad + 4) %}
      number_b({{ "b%d, %du" % ((column, term) if along_sum else (term, column)) }}),
{% endfor %}
    );
{% for row in range(rows) %}
    sum{{ row }}_{{ quad }} = add_product(sum{{ row }}_{{ quad }}, number_a(a{{ row }}, {{ term }}u), columns{{ term }}_{{ quad }});
{% endfor %}
{% endfor %}
{% endfor %}
  }

  // The sums meet in workgroup memory a row at a time, since a GPU runs fewer workgroups the more of it they take.
  // Each of a team's first members adds up one quad, and stores it.
  let at = place(matrix, part, first_column + member * 4u + vec4(0u, 1u, 2u, 3u));
{% for row in range(rows) %}
{% if not loop.first %}
  workgroupBarrier();
{% endif %}
{% for quad in range(quads) %}
  partial[{{ quad }}][local] = sum{{ row }}_{{ quad }};
{% endfor %}
  workgroupBarrier();
  if member < {{ quads }}u && part < p.parts { finish({{ row }}u, at, total(member, local)); }
{% endfor %}
}

fn total(member: u32, local: u32) -> Quad {
  var sums = Quad();
  var other = local - member * p.apart;
  for (var added = 0u; added < p.team; added += {{ smallest_team }}u) {
{% for n in range(smallest_team) %}
    sums += partial[member][other];
    other += p.apart;
{% endfor %}
  }
  return sums;
}

{% include "matrix_results.wgsl" %}

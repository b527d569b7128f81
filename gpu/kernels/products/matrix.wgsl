{# Planned by matrix.py. `tile` is a Tile, and `left` and `right` are the _Sides of the factors a and b. #}
{% from "loops.wgsl" import each with context %}
{% from "taps.wgsl" import look_up_tap, place_windows with context %}
{% set sides = [(left, a), (right, b)] %}
{% set depth = tile.depth %}
// Each workgroup computes one tile of a matrix product. A quad is four rows of a, or four columns of b, at one term.
// While the quads in workgroup memory are multiplied, the next ones are on their way into registers.
{% for side, view in sides %}
var<workgroup> {{ side.name }}_tile: array<array<Quad, {{ side.quads }}>, {{ depth }}>;
{% endfor %}
{# The row or column that a lane of a quad stands for. #}
{% macro position(side, quad, lane) %}
{% if side.lanes_lie_apart %}
first_{{ side.group }} + {{ quad }} + {{ lane * side.quads }}u
{%- else %}
first_{{ side.group }} + 4u * ({{ quad }}) + {{ lane }}u
{%- endif %}
{% endmacro %}

{# Statements that load the terms from `first_term` on into registers. Terms beyond the sum's end become zeros.
   They stay as they lie in memory: whatever worked on them here would wait for them, or make the compiler load late. #}
{% macro fetch() %}
{% for side, view in sides %}
{% set name = side.name %}
{% for n in range(side.loads) %}
{% set next, offset = "%s_next%d" % (name, n), "%s_offset%d" % (name, n) %}
{% set start = "%s_start%d" % (name, n if side.along_sum else 0) %}
    {
      let k = first_term + {{ name }}_term + {{ n * side.term_step }}u;
      {{ next }} = {{ held(side, view) }}();
{% if name == "b" and taps is defined %}
{{ look_up_tap() }}
      {{ offset }} = tap0.x;
{% for lane in range(4) %}
      if inside[{{ lane }}] { {{ next }}[{{ lane }}] = load_b((b_start0[{{ lane }}] + {{ offset }}) / {{ view.per_unit }}u); }
{% endfor %}
{% else %}
      {{ offset }} = inner_{{ name }}(k);
      let i = ({{ start }} + {{ offset }}) / {{ view.per_unit }}u;
{% if side.loads_vectors %}
      if k < p.inner { {{ next }} = load_{{ name }}(i); }
{% else %}
      if k < p.inner { {{ next }} = array({% for lane in "xyzw" %}load_{{ name }}(i.{{ lane }}), {% endfor %}); }
{% endif %}
{% endif %}
    }
{% endfor %}
{% endfor %}
{% endmacro %}
{# The type of what one load of a side leaves in registers. #}
{% macro held(side, view) %}{{ view.unit if side.loads_vectors else "array<%s, 4>" % view.unit }}{% endmacro %}
{# One term of what the n-th load has left there. #}
{% macro fetched_quad(side, n, term) %}
{% set name = side.name %}
Quad(
{% for lane in range(4) %}
{% if side.loads_vectors %}
      number_{{ name }}({{ name }}_next{{ n }}, {{ lane }}u),
{% elif side.terms > 1 %}
      number_{{ name }}({{ name }}_next{{ n }}[{{ lane }}], {{ term }}u),
{% else %}
      Number(decode_{{ name }}(lane_{{ name }}({{ name }}_next{{ n }}[{{ lane }}], {{ name }}_start{{ n if side.along_sum else 0 }}[{{ lane }}] + {{ name }}_offset{{ n }}))),
{% endif %}
{% endfor %}
    )
{%- endmacro %}
fn run(thread: u32, local: u32) {
  var index = min(thread, p.threads - 1u) / WORKGROUP_SIZE;
  let first_columns = index % p.tiles0 * {{ tile.columns }}u;
  index /= p.tiles0;
  let first_rows = index % p.tiles1 * {{ tile.rows }}u;
  index /= p.tiles1;
  let matrix = index % p.tiles2;
  let part = index / p.tiles2;
  var first_term = part * p.steps * {{ depth }}u;

  // What this invocation loads. Past the edge it repeats the last row or column, whose sums are not stored.
{% for side, view in sides %}
{% set name, group = side.name, side.group %}
{% if side.along_sum %}
  let {{ name }}_term = local / {{ side.line }}u % {{ depth // side.terms }}u * {{ side.terms }}u;
  let {{ name }}_quad = local / {{ side.line * depth // side.terms }}u * {{ side.line }}u + local % {{ side.line }}u;
{% else %}
  let {{ name }}_term = local / {{ side.line }}u;
  let {{ name }}_quad = local % {{ side.line }}u;
{% endif %}
{% for n in range(side.loads if side.along_sum else 1) %}
{% set quad %}{{ name }}_quad + {{ n * side.quad_step }}u{% endset %}
{% if side.loads_vectors %}
  let {{ name }}_start{{ n }} = batch_{{ name }}(matrix) + {{ group }}_{{ name }}(min({{ position(side, quad, 0) }}, p.{{ group }} - 4u));
{% else %}
  let wanted_{{ group }}{{ n }} = vec4(
{% for lane in range(4) %}
    {{ position(side, quad, lane) }},
{% endfor %}
  );
  let {{ group }}{{ n }} = min(wanted_{{ group }}{{ n }}, vec4(p.{{ group }} - 1u));
  let {{ name }}_start{{ n }} = batch_{{ name }}(matrix) + vec4(
{% for lane in range(4) %}
    {{ group }}_{{ name }}({{ group }}{{ n }}[{{ lane }}]),
{% endfor %}
  );
{% endif %}
{% endfor %}
{% for n in range(side.loads) %}
  var {{ name }}_next{{ n }} = {{ held(side, view) }}();
  var {{ name }}_offset{{ n }} = 0u;
{% endfor %}
{% endfor %}
{{ place_windows("columns0") }}
  // What this invocation sums: quads of rows, at each of its columns.
  // Neighbours share either factor in pairs, which halves the time of reading quads on NVIDIA's GPUs.
  let down = (local / {{ 2 * tile.across }}u * 2u + local % 2u) % {{ tile.down }}u;
  let across = local / 2u % {{ tile.across }}u;
{% for column in range(4 * tile.wide) %}
{% for i in range(tile.tall) %}
  var sum{{ column }}_{{ i }} = Quad();
{% endfor %}
{% endfor %}
{{ fetch() }}
  for (var turn = 0u; turn < p.steps; turn++) {
{% for side, view in sides %}
{% set name = side.name %}
{% for n in range(side.loads) %}
{% for term in range(side.terms) %}
{% set store %}{{ name }}_tile[{{ name }}_term + {{ n * side.term_step + term }}u][{{ name }}_quad + {{ n * side.quad_step }}u] = {{ fetched_quad(side, n, term) }};{% endset %}
{% if side.quads * depth < workgroup_size %}
    if local < {{ side.quads * depth }}u { {{ store }} }
{% else %}
    {{ store }}
{% endif %}
{% endfor %}
{% endfor %}
{% endfor %}
    workgroupBarrier();
    first_term += {{ depth }}u;
{{ fetch() }}
{% call each("k", depth) %}

{% for i in range(tile.tall) %}
      let a{{ i }} = a_tile[k][down + {{ i * tile.down }}u];
{% endfor %}
{% for j in range(tile.wide) %}
      let b{{ j }} = b_tile[k][across + {{ j * tile.across }}u];
{% endfor %}
{# Every other column runs upwards. Each product then shares a factor with the one before, which saves a GPU a read. #}
{% for column in range(4 * tile.wide) %}
{% set order = ".wzyx" if column % 2 else "" %}
{% for i in range(tile.tall) | sort(reverse=column % 2 == 1) %}
{% set sum = "sum%d_%d" % (column, i) %}
      {{ sum }} = add_product({{ sum }}{{ order }}, b{{ column // 4 }}[{{ column % 4 }}], a{{ i }}{{ order }}){{ order }};
{% endfor %}
{% endfor %}
{% endcall %}
    workgroupBarrier();
  }

  if thread >= p.threads { return; }
{% for j in range(tile.wide) %}
{% set quad %}across + {{ j * tile.across }}u{% endset %}
  let place{{ j }} = place(matrix, part, vec4(
{% for lane in range(4) %}
    {{ position(right, quad, lane) }},
{% endfor %}
  ));
{% endfor %}
{% for row in range(4 * tile.tall) %}
{% set quad %}down + {{ row // 4 * tile.down }}u{% endset %}
{% for j in range(tile.wide) %}
  finish({{ position(left, quad, row % 4) }}, place{{ j }}, Quad(
    {%+ for column in range(4 * j, 4 * j + 4) %}sum{{ column }}_{{ row // 4 }}[{{ row % 4 }}], {% endfor +%}
  ));
{% endfor %}
{% endfor %}
}

{% include "matrix_results.wgsl" %}

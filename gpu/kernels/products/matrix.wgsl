{# Planned by matrix.py. `tile` is a Tile, and `left` and `right` are the _Sides of the factors a and b. #}
{% set sides = [left, right] %}
{% set depth = tile.depth %}
// Each workgroup computes one tile of a matrix product. A quad is four rows of a, or four columns of b, at one term.
// While the quads in workgroup memory are multiplied, the next ones are on their way into registers.
{% for side in sides %}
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

{# Statements that load the quads from `first_term` on into registers. Terms beyond the sum's end become zeros. #}
{% macro fetch() %}
{% for side in sides %}
{% set name = side.name %}
{% for n in range(side.loads) %}
    {
      let k = first_term + {{ name }}_term + {{ n * side.term_step }}u;
{% if name == "b" and taps is defined %}
{# A tap's entry is its offset, and then its position on each padded axis. #}
{% set entry_vectors = padded_axes // 4 + 1 %}
{% for vector in range(entry_vectors) %}
      let tap{{ vector }} = load_taps(min(k, p.inner - 1u) * {{ entry_vectors }}u + {{ vector }}u);
{% endfor %}
      let inside = vec4(k < p.inner)
{% for axis in range(padded_axes) %}
        & (at{{ axis }} + tap{{ (axis + 1) // 4 }}[{{ (axis + 1) % 4 }}] < vec4(p.padded{{ axis }}))
{% endfor %}
      ;
      let i = select(vec4(0u), b_start0 + tap0.x, inside);
{% else %}
      let inside = k < p.inner;
      let i = {{ name }}_start{{ n if side.along_sum else 0 }} + inner_{{ name }}(min(k, p.inner - {{ side.terms }}u));
{% endif %}
{% set unit = (a if name == "a" else b).unit %}
{% if side.loads_vectors %}
      let unit = select({{ unit }}(), load_{{ name }}(i / 4u), inside);
      {{ name }}_next{{ n }}_0 = Quad({% for lane in range(4) %}number_{{ name }}(unit, {{ lane }}u), {% endfor %});
{% elif side.terms > 1 %}
{% for lane in "xyzw" %}
      let unit_{{ lane }} = select({{ unit }}(), load_{{ name }}(i.{{ lane }} / {{ side.terms }}u), inside);
{% endfor %}
{% for term in range(side.terms) %}
      {{ name }}_next{{ n }}_{{ term }} = Quad({% for lane in "xyzw" %}number_{{ name }}(unit_{{ lane }}, {{ term }}u), {% endfor %});
{% endfor %}
{% else %}
      {{ name }}_next{{ n }}_0 = select(Quad(), Quad(vec4(get_{{ name }}(i.x), get_{{ name }}(i.y), get_{{ name }}(i.z), get_{{ name }}(i.w))), inside);
{% endif %}
    }
{% endfor %}
{% endfor %}
{% endmacro %}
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
{% for side in sides %}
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
{% for term in range(side.terms) %}
  var {{ name }}_next{{ n }}_{{ term }} = Quad();
{% endfor %}
{% endfor %}
{% endfor %}
{% for axis in range(padded_axes) %}
  let at{{ axis }} = vec4(
{% for lane in range(4) %}
    columns_at{{ axis }}(columns0[{{ lane }}]),
{% endfor %}
  );
{% endfor %}

  // What this invocation sums.
  let down = local / {{ tile.across }}u % {{ tile.down }}u;
  let across = local % {{ tile.across }}u;
{% for row in range(4 * tile.tall) %}
{% for j in range(tile.wide) %}
  var sum{{ row }}_{{ j }} = Quad();
{% endfor %}
{% endfor %}
{{ fetch() }}
  for (var turn = 0u; turn < p.steps; turn++) {
{% for side in sides %}
{% set name = side.name %}
{% for n in range(side.loads) %}
{% for term in range(side.terms) %}
{% set store %}{{ name }}_tile[{{ name }}_term + {{ n * side.term_step + term }}u][{{ name }}_quad + {{ n * side.quad_step }}u] = {{ name }}_next{{ n }}_{{ term }};{% endset %}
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
{% for k in range(depth) %}
    {
{% for i in range(tile.tall) %}
      let a{{ i }} = a_tile[{{ k }}u][down + {{ i * tile.down }}u];
{% endfor %}
{% for j in range(tile.wide) %}
      let b{{ j }} = b_tile[{{ k }}u][across + {{ j * tile.across }}u];
{% endfor %}
{% for row in range(4 * tile.tall) %}
{% for j in range(tile.wide) %}
      sum{{ row }}_{{ j }} = add_product(sum{{ row }}_{{ j }}, a{{ row // 4 }}[{{ row % 4 }}], b{{ j }});
{% endfor %}
{% endfor %}
    }
{% endfor %}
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
  finish({{ position(left, quad, row % 4) }}, place{{ j }}, sum{{ row }}_{{ j }});
{% endfor %}
{% endfor %}
}

{% include "matrix_results.wgsl" %}

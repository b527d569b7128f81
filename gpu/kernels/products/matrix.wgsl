{# Planned by matrix.py. `tile` is a Tile, and `left` and `right` are the _Sides of the factors a and b. #}
{% set sides = [left, right] %}
{% set depth = tile.depth %}
// Each workgroup computes one tile of a matrix product. A quad is four rows of a, or four columns of b, at one term.
// While the quads in workgroup memory are multiplied, the next ones are on their way into registers.
{% for side in sides %}
var<workgroup> {{ side.name }}_tile: array<vec4<f32>, {{ side.pitch * depth }}>;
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
      let i = {{ name }}_start{{ n if side.along_sum else 0 }} + inner_{{ name }}(min(k, p.inner - 1u));
{% endif %}
{% if side.loads_vectors %}
      {{ name }}_next{{ n }} = select(vec4(0.0), quad_{{ name }}(i / 4u), inside);
{% else %}
      {{ name }}_next{{ n }} = select(vec4(0.0), vec4(get_{{ name }}(i.x), get_{{ name }}(i.y), get_{{ name }}(i.z), get_{{ name }}(i.w)), inside);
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
  let {{ name }}_term = local % {{ side.line }}u;
  let {{ name }}_quad = local / {{ side.line }}u;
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
  var {{ name }}_next{{ n }} = vec4(0.0);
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
  var sum{{ row }}_{{ j }} = vec4(0.0);
{% endfor %}
{% endfor %}
{{ fetch() }}
  for (var turn = 0u; turn < p.steps; turn++) {
{% for side in sides %}
{% set name = side.name %}
{% for n in range(side.loads) %}
{% set ahead = n * (side.term_step * side.pitch + side.quad_step) %}
{% set store %}{{ name }}_tile[{{ name }}_term * {{ side.pitch }}u + {{ name }}_quad + {{ ahead }}u] = {{ name }}_next{{ n }};{% endset %}
{% if side.quads * depth < workgroup_size %}
    if local < {{ side.quads * depth }}u { {{ store }} }
{% else %}
    {{ store }}
{% endif %}
{% endfor %}
{% endfor %}
    workgroupBarrier();
    first_term += {{ depth }}u;
{{ fetch() }}
{% for k in range(depth) %}
    {
{% for i in range(tile.tall) %}
      let a{{ i }} = a_tile[down + {{ k * left.pitch + i * tile.down }}u];
{% endfor %}
{% for j in range(tile.wide) %}
      let b{{ j }} = b_tile[across + {{ k * right.pitch + j * tile.across }}u];
{% endfor %}
{% for row in range(4 * tile.tall) %}
{% for j in range(tile.wide) %}
      sum{{ row }}_{{ j }} = fma(vec4(a{{ row // 4 }}[{{ row % 4 }}]), b{{ j }}, sum{{ row }}_{{ j }});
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

// Where four columns lie in the output and in the addend.
struct Place { inside: vec4<bool>, y: vec4<u32>, c: vec4<u32> }

fn place(matrix: u32, part: u32, columns: vec4<u32>) -> Place {
  let kept = min(columns, vec4(p.columns - 1u));
  var found = Place(columns == kept, vec4(part * p.part_size), vec4(0u));
  found.y += batch_y(matrix) + vec4(columns_y(kept[0]), columns_y(kept[1]), columns_y(kept[2]), columns_y(kept[3]));
{% if c is defined %}
  found.c += batch_c(matrix) + vec4(columns_c(kept[0]), columns_c(kept[1]), columns_c(kept[2]), columns_c(kept[3]));
{% endif %}
  return found;
}

// Scales four sums of one row, adds the addend, and stores them.
fn finish(row: u32, at: Place, sums: vec4<f32>) {
  if row >= p.rows { return; }
  var result = sums * p.scale;
{% if c is defined %}
  let j = at.c + rows_c(row);
{% if adds_to_rows %}
  result += p.weight * vec4(get_c(j.x));
{% else %}
  result += p.weight * vec4(get_c(j.x), get_c(j.y), get_c(j.z), get_c(j.w));
{% endif %}
{% endif %}
  let i = at.y + rows_y(row);
{% if y.lanes == 4 %}
  if at.inside.x { set_quad_y(i.x / 4u, result); }
{% else %}
{% for lane in "xyzw" %}
  if at.inside.{{ lane }} { set_y(i.{{ lane }}, result.{{ lane }}); }
{% endfor %}
{% endif %}
}

{% include "matrix_quads.wgsl" %}
{% include "offsets.wgsl" %}

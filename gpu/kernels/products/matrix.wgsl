// One tile of a matrix product for each workgroup. A quad is four rows of a, or four columns of b, at one term.
// While the quads in workgroup memory are multiplied, the next ones are on their way into registers.
{% set depth = tile.depth %}
{% set windowed = taps is defined %}
{# Without vector loads or stores a quad's columns lie apart, so that neighbouring invocations are neighbours in memory. #}
{% set apart = b.lanes == 1 and y.lanes == 1 %}
{% set sides = [
  {"view": a, "group": "rows", "quads": tile.rows // 4, "along_sum": along_sum[0] and a.lanes == 1, "apart": false},
  {"view": b, "group": "columns", "quads": tile.columns // 4, "along_sum": along_sum[1] and b.lanes == 1 and not windowed, "apart": apart},
] %}
{% for side in sides %}
{# Invocations form lines along whichever direction is contiguous in memory. #}
{% set line = depth if side.along_sum else side.quads %}
{% set loads = (side.quads * depth / workgroup_size) | round(0, "ceil") | int %}
{% set _ = side.update(
  name=side.view.name, line=line, lines=workgroup_size // line, loads=loads,
  pitch=side.quads + (1 if side.along_sum else 0), is_partial=side.quads * depth < workgroup_size) %}
var<workgroup> {{ side.name }}_tile: array<vec4<f32>, {{ side.pitch * depth }}>;
{% endfor %}
{% macro position(side, quad, lane) %}
first_{{ side.group }} + {{ "%s + %du" % (quad, lane * side.quads) if side.apart else "4u * (%s) + %du" % (quad, lane) }}
{%- endmacro %}

{% macro fetch() %}
{% for side in sides %}
{% set s = side.name %}
{% for n in range(side.loads) %}
{% set own = n if side.along_sum else 0 %}
    {
      let k = first_term + {{ s }}_term + {{ 0 if side.along_sum else n * side.lines }}u;
{% if s == "b" and windowed %}
{% for unit in range(padded // 4 + 1) %}
      let tap{{ unit }} = load_taps(min(k, p.inner - 1u) * {{ padded // 4 + 1 }}u + {{ unit }}u);
{% endfor %}
      let inside = vec4(k < p.inner){% for axis in range(padded) %} & (at{{ axis }} + tap{{ (axis + 1) // 4 }}[{{ (axis + 1) % 4 }}] < vec4(p.padded{{ axis }})){% endfor %};
      let i = select(vec4(0u), b_start0 + tap0.x, inside);
{% else %}
      let inside = k < p.inner;
      let i = {{ s }}_start{{ own }} + inner_{{ s }}(min(k, p.inner - 1u));
{% endif %}
{% set quad = "quad_S(i / 4u)" if side.view.lanes == 4 else "vec4(get_S(i.x), get_S(i.y), get_S(i.z), get_S(i.w))" %}
      {{ s }}_next{{ n }} = select(vec4(0.0), {{ quad | replace("S", s) }}, inside);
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
{% set s, g = side.name, side.group %}
  let {{ s }}_term = local {{ "%" if side.along_sum else "/" }} {{ side.line }}u;
  let {{ s }}_quad = local {{ "/" if side.along_sum else "%" }} {{ side.line }}u;
{% for n in range(side.loads if side.along_sum else 1) %}
{% set quad = "%s_quad + %du" % (s, n * side.lines) %}
{% if side.view.lanes == 4 %}
  let {{ s }}_start{{ n }} = batch_{{ s }}(matrix) + {{ g }}_{{ s }}(min({{ position(side, quad, 0) }}, p.{{ g }} - 4u));
{% else %}
  let {{ g }}{{ n }} = min(vec4({% for lane in range(4) %}{{ ", " if lane }}{{ position(side, quad, lane) }}{% endfor %}), vec4(p.{{ g }} - 1u));
  let {{ s }}_start{{ n }} = batch_{{ s }}(matrix) + vec4({% for lane in range(4) %}{{ ", " if lane }}{{ g }}_{{ s }}({{ g }}{{ n }}[{{ lane }}]){% endfor %});
{% endif %}
{% endfor %}
{% for n in range(side.loads) %}
  var {{ s }}_next{{ n }} = vec4(0.0);
{% endfor %}
{% endfor %}
{% for axis in range(padded) %}
  let at{{ axis }} = vec4({% for lane in range(4) %}{{ ", " if lane }}columns_at{{ axis }}(columns0[{{ lane }}]){% endfor %});
{% endfor %}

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
{% set s = side.name %}
{% for n in range(side.loads) %}
{% set store = "%s_tile[%s_term * %du + %s_quad + %du] = %s_next%d;" % (s, s, side.pitch, s, n * side.lines * (1 if side.along_sum else side.pitch), s, n) %}
    {{ "if local < %du { %s }" % (side.quads * depth, store) if side.is_partial else store }}
{% endfor %}
{% endfor %}
    workgroupBarrier();
    first_term += {{ depth }}u;
{{ fetch() }}
{% for k in range(depth) %}
    {
{% for i in range(tile.tall) %}
      let a{{ i }} = a_tile[down + {{ k * sides[0].pitch + i * tile.down }}u];
{% endfor %}
{% for j in range(tile.wide) %}
      let b{{ j }} = b_tile[across + {{ k * sides[1].pitch + j * tile.across }}u];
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
  let place{{ j }} = place(matrix, part, vec4({% for lane in range(4) %}{{ ", " if lane }}{{ position(sides[1], "across + %du" % (j * tile.across), lane) }}{% endfor %}));
{% endfor %}
{% for row in range(4 * tile.tall) %}
{% for j in range(tile.wide) %}
  finish({{ position(sides[0], "down + %du" % (row // 4 * tile.down), row % 4) }}, place{{ j }}, sum{{ row }}_{{ j }});
{% endfor %}
{% endfor %}
}

// Where four columns lie in the output and in the addend.
struct Place { inside: vec4<bool>, y: vec4<u32>, c: vec4<u32> }

fn place(matrix: u32, part: u32, columns: vec4<u32>) -> Place {
  let kept = min(columns, vec4(p.columns - 1u));
  var found = Place(columns == kept, vec4(part * p.part_size), vec4(0u));
{% for name in ["y", "c"][:2 if c is defined else 1] %}
  found.{{ name }} += batch_{{ name }}(matrix) + vec4({% for lane in range(4) %}{{ ", " if lane }}columns_{{ name }}(kept[{{ lane }}]){% endfor %});
{% endfor %}
  return found;
}

fn finish(row: u32, at: Place, sums: vec4<f32>) {
  if row >= p.rows { return; }
  var result = sums * p.scale;
{% if c is defined %}
  let j = at.c + rows_c(row);
  result += p.weight * vec4({{ "get_c(j.x)" if adds_to_rows else "get_c(j.x), get_c(j.y), get_c(j.z), get_c(j.w)" }});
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

{% include "quads.wgsl" %}
{% include "offsets.wgsl" %}

{% import "lanes.wgsl" as pack %}
// A workgroup turns one tile. It reads along the input's last axis ("down" the output) and writes along the
// output's ("across"), so that both are contiguous.
const ACROSS = {{ across }}u;
const DOWN = {{ down }}u;
const UNITS = ACROSS / {{ y.lanes }}u;
// The extra column puts the elements of a column in different banks.
var<workgroup> tile: array<u32, ACROSS * (DOWN + 1u)>;

fn run(thread: u32, local: u32) {
  var rest = min(thread, p.threads - 1u) / WORKGROUP_SIZE;
  let left = rest % p.tiles_across * ACROSS;
  rest /= p.tiles_across;
  let top = rest % p.tiles_down * DOWN;
  rest /= p.tiles_down;
  var source = p.start + top + left * p.source_pitch;
  var destination = left + top * p.target_pitch;
{% for axis in range(outer) | reverse %}
  source += rest % p.length{{ axis }} * p.source_stride{{ axis }};
  destination += rest % p.length{{ axis }} * p.target_stride{{ axis }};
  rest /= p.length{{ axis }};
{% endfor %}
  let columns = min(p.across - left, ACROSS);
  let rows = min(p.down - top, DOWN);

  // Past the edge, the last element is read again: no branch keeps the loads from overlapping.
  let loads = vec2(local / DOWN, local % DOWN);
{% set turns = across * down // workgroup_size %}
{% for k in range(turns) %}
  let x{{ k }} = bits_x(source + min(loads.x + {{ k * workgroup_size // down }}u, columns - 1u) * p.source_pitch + min(loads.y, rows - 1u));
{% endfor %}
{% for k in range(turns) %}
  tile[(loads.x + {{ k * workgroup_size // down }}u) * (DOWN + 1u) + loads.y] = x{{ k }};
{% endfor %}
  workgroupBarrier();

  let column = local % UNITS * {{ y.lanes }}u;
  if column >= columns || thread >= p.threads { return; }
{% for k in range(turns // y.lanes) %}
  {
    let row = local / UNITS + {{ k }}u * (WORKGROUP_SIZE / UNITS);
    if row < rows {
      store_y((destination + row * p.target_pitch + column) / {{ y.lanes }}u, {{ pack.unit(y, "tile[(column + %du) * (DOWN + 1u) + row]") }});
    }
  }
{% endfor %}
}

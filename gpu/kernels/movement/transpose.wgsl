{% from "lanes.wgsl" import packed_unit %}
// A workgroup transposes one tile. It reads along the input's last axis ("down" the output) and writes along the
// output's ("across"), so that both are contiguous. An entry of the tile holds one column of {{ stacked }} of the output's rows.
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
  var destination = left + top * {{ stacked }}u * p.target_pitch;
{% for axis in range(outer) | reverse %}
  source += rest % p.length{{ axis }} * p.source_stride{{ axis }};
  destination += rest % p.length{{ axis }} * p.target_stride{{ axis }};
  rest /= p.length{{ axis }};
{% endfor %}
  let columns = min(p.across - left, ACROSS);
  let rows = min(p.down - top, DOWN);

  // Past the edge, the last element is read again, because a branch would keep the loads from overlapping.
  let own = vec2(local / DOWN, local % DOWN);  // The column and row of this invocation's first load.
{% set loads = across * down // workgroup_size %}
{% set columns_per_load = workgroup_size // down %}
{% for k in range(loads) %}
  let x{{ k }} = bits_x(source + min(own.x + {{ k * columns_per_load }}u, columns - 1u) * p.source_pitch + min(own.y, rows - 1u));
{% endfor %}
{% for k in range(loads) %}
  tile[(own.x + {{ k * columns_per_load }}u) * (DOWN + 1u) + own.y] = x{{ k }};
{% endfor %}
  workgroupBarrier();

  let column = local % UNITS * {{ y.lanes }}u;
  if column >= columns || thread >= p.threads { return; }
{% for k in range(loads // y.lanes) %}
  {
    let row = local / UNITS + {{ k }}u * (WORKGROUP_SIZE / UNITS);
    if row < rows {
{% for lane in range(y.lanes) %}
      let entry{{ lane }} = tile[(column + {{ lane }}u) * (DOWN + 1u) + row];
{% endfor %}
{% for part in range(stacked) %}
      let at{{ part }} = (destination + (row * {{ stacked }}u + {{ part }}u) * p.target_pitch + column) / {{ y.lanes }}u;
{% set out = "entry%d" if stacked == 1 else "extractBits(entry%%d, %du, %du)" % (part * y.width, y.width) %}
      store_y(at{{ part }}, {{ packed_unit(y, out) }});
{% endfor %}
    }
  }
{% endfor %}
}

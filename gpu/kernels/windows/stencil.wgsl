// A patch of {{ patch }} x {{ y.lanes }} outputs for each invocation, from a small window that is known here.
// Each input is loaded once for the whole patch.
{% from "lanes.wgsl" import unit %}
{% include "combine.wgsl" %}
{% set columns = [] %}
{% for lane in range(y.lanes) %}
{% for tap in range(across.kernel) %}
{% set _ = columns.append(lane * across.stride + tap * across.dilation - across.before) %}
{% endfor %}
{% endfor %}
{% set rows = {} %}
{% for row in range(patch) %}
{% for tap in range(down.kernel) %}
{% set _ = rows.setdefault(row * down.stride + tap * down.dilation, []).append((row, tap)) %}
{% endfor %}
{% endfor %}
{% set units = [] %}
{% for column in columns if column // x.lanes not in units %}
{% set _ = units.append(column // x.lanes) %}
{% endfor %}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let column = thread % p.outputs1;
  let band = thread / p.outputs1;
  let plane = band / p.bands;
  let first_row = band % p.bands * {{ patch }}u;
  let top = first_row * {{ down.stride }}u - {{ down.before % 2 ** 32 }}u;
  let start = {{ "plane / p.filters" if kind == "weighted" else "plane" }} * p.length0;
{% for offset in units %}
  let left{{ loop.index0 }} = column * {{ y.lanes * across.stride // x.lanes }}u + {{ offset % 2 ** 32 }}u;
{% endfor %}
{% if kind == "weighted" %}
  let channel = plane % p.channels;
{% for tap in range(down.kernel * across.kernel) %}
  let w{{ tap }} = get_w(channel * {{ down.kernel * across.kernel }}u + {{ tap }}u);
{% endfor %}
{% endif %}
  let initial = {{ "get_bias(channel)" if bias is defined else "Value()" }};
{% for row in range(patch) %}
{% for lane in range(y.lanes) %}
  var total{{ row }}_{{ lane }} = initial;
{% endfor %}
{% endfor %}
{% for offset, uses in rows | dictsort %}
  {
    let row = top + {{ offset }}u;
{% for n in range(units | length) %}
    let inside{{ n }} = (row < p.length0) & (left{{ n }} < p.length1);
    let unit{{ n }} = {{ "bits" if x.lanes == 1 else "load" }}_x(select(0u, (start + row) * p.length1 + left{{ n }}, inside{{ n }}));
{% endfor %}
{% for column in columns | unique %}
{% set n = units.index(column // x.lanes) %}
    let x{{ column + across.before }} = select(Value(), value({{ "unit%d" % n if x.lanes == 1 else "lane_x(unit%d, %du)" % (n, column % x.lanes) }}), inside{{ n }});
{% endfor %}
{% for lane in range(y.lanes) %}
{% set origin = lane * across.stride %}
{% if kind == "weighted" %}
{% for row, tap in uses %}
{% for k in range(across.kernel) %}
    total{{ row }}_{{ lane }} = fma(x{{ origin + k * across.dilation }}, w{{ tap * across.kernel + k }}, total{{ row }}_{{ lane }});
{% endfor %}
{% endfor %}
{% else %}
    var line{{ lane }} = x{{ origin }};
{% for k in range(1, across.kernel) %}
    line{{ lane }} = combine(line{{ lane }}, x{{ origin + k * across.dilation }});
{% endfor %}
{% for row, tap in uses %}
    total{{ row }}_{{ lane }} = combine(total{{ row }}_{{ lane }}, line{{ lane }});
{% endfor %}
{% endif %}
{% endfor %}
  }
{% endfor %}
{% if kind == "average" %}
{% for lane in range(y.lanes) %}
  let width{{ lane }} = counted((column * {{ y.lanes }}u + {{ lane }}u) * {{ across.stride }}u - {{ across.before % 2 ** 32 }}u, {{ across.kernel }}u, {{ across.dilation }}u, p.low{{ rank - 1 }}, p.high{{ rank - 1 }});
{% endfor %}
{% endif %}
{# Rows that every band has get no condition, into which a compiler could sink their loads. #}
{% for row in range(patch) %}
  {{ "if first_row + %du < p.outputs0 " % row if row >= sure_rows }}{
{% if kind == "average" %}
    let height = {{ "counted(top + %du, %du, %du, p.low0, p.high0)" % (row * down.stride, down.kernel, down.dilation) if rank == 2 else "1u" }};
{% endif %}
{% for lane in range(y.lanes) %}
    let y{{ lane }} = result(total{{ row }}_{{ lane }}{{ ", height * width%d" % lane if kind == "average" }});
{% endfor %}
    let i = (plane * p.outputs0 + first_row + {{ row }}u) * p.outputs1 + column;
    {{ "put_y(i, y0)" if y.lanes == 1 else "store_y(i, %s)" % unit(y, "y%d") }};
  }
{% endfor %}
}

{# Planned by stencil.py, whose _Reads describes `reads`. `down` and `across` are the Slides of the two axes.
   Negative offsets are written modulo 2 ** 32, and so positions in the padding are large numbers. #}
{% from "lanes.wgsl" import lane, load, store %}
// Each invocation computes a patch of {{ patch }} x {{ y.lanes }} outputs, from a small window that is unrolled here.
// Each input is loaded once for the whole patch.
{% include "combine.wgsl" %}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let column = thread % p.outputs1;
  let band = thread / p.outputs1;
  let plane = band / p.bands;
  let first_row = band % p.bands * {{ patch }}u;
  let top = first_row * {{ down.stride }}u - {{ down.before % 2 ** 32 }}u;
{% if kind == "weighted" %}
  let start = plane / p.filters * p.length0;
{% else %}
  let start = plane * p.length0;
{% endif %}
{% for unit in reads.units %}
  let left{{ loop.index0 }} = column * {{ y.lanes * across.stride // x.lanes }}u + {{ unit % 2 ** 32 }}u;
{% endfor %}
{% if kind == "weighted" %}
{% set taps = down.kernel * across.kernel %}
  let channel = plane % p.channels;
{% for tap in range(taps) %}
  let w{{ tap }} = get_w(channel * {{ taps }}u + {{ tap }}u);
{% endfor %}
{% endif %}
{% if bias is defined %}
  let initial = get_bias(channel);
{% else %}
  let initial = Value();
{% endif %}
{% for row in range(patch) %}
{% for k in range(y.lanes) %}
  var total{{ row }}_{{ k }} = initial;
{% endfor %}
{% endfor %}

  // Each block loads one input row, and adds it to every output whose window covers it.
{% for offset, readers in reads.rows %}
  {
    let row = top + {{ offset }}u;
{% for n in range(reads.units | length) %}
    let inside{{ n }} = (row < p.length0) & (left{{ n }} < p.length1);
    let at{{ n }} = select(0u, (start + row) * p.length1 + left{{ n }}, inside{{ n }});
    let unit{{ n }} = {{ load(x, "at%d" % n) }};
{% endfor %}
{% for column in reads.columns %}
{% set n = reads.units.index(column // x.lanes) %}
    let x{{ column + across.before }} = select(Value(), value({{ lane(x, "unit%d" % n, column % x.lanes) }}), inside{{ n }});
{% endfor %}
{% for k in range(y.lanes) %}
{% set origin = k * across.stride %}
{% if kind == "weighted" %}
{% for row, tap_row in readers %}
{% for tap in range(across.kernel) %}
    total{{ row }}_{{ k }} = fma(x{{ origin + tap * across.dilation }}, w{{ tap_row * across.kernel + tap }}, total{{ row }}_{{ k }});
{% endfor %}
{% endfor %}
{% else %}
    var line{{ k }} = x{{ origin }};
{% for tap in range(1, across.kernel) %}
    line{{ k }} = combine(line{{ k }}, x{{ origin + tap * across.dilation }});
{% endfor %}
{% for row, _ in readers %}
    total{{ row }}_{{ k }} = combine(total{{ row }}_{{ k }}, line{{ k }});
{% endfor %}
{% endif %}
{% endfor %}
  }
{% endfor %}

{% if kind == "average" %}
{% for k in range(y.lanes) %}
  let origin{{ k }} = (column * {{ y.lanes }}u + {{ k }}u) * {{ across.stride }}u - {{ across.before % 2 ** 32 }}u;
  let width{{ k }} = counted(origin{{ k }}, {{ across.kernel }}u, {{ across.dilation }}u, p.low{{ rank - 1 }}, p.high{{ rank - 1 }});
{% endfor %}
{% endif %}
{% for row in range(patch) %}
{# Rows that every band has get no condition, because a compiler could sink their loads into it. #}
{% if row < sure_rows %}
  {
{% else %}
  if first_row + {{ row }}u < p.outputs0 {
{% endif %}
{% if kind == "average" %}
{% if rank == 2 %}
    let height = counted(top + {{ row * down.stride }}u, {{ down.kernel }}u, {{ down.dilation }}u, p.low0, p.high0);
{% else %}
    let height = 1u;
{% endif %}
{% for k in range(y.lanes) %}
    let y{{ k }} = result(total{{ row }}_{{ k }}, height * width{{ k }});
{% endfor %}
{% else %}
{% for k in range(y.lanes) %}
    let y{{ k }} = result(total{{ row }}_{{ k }});
{% endfor %}
{% endif %}
    let i = (plane * p.outputs0 + first_row + {{ row }}u) * p.outputs1 + column;
    {{ store(y, "i", "y%d") }}
  }
{% endfor %}
}

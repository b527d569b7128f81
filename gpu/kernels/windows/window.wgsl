// Each invocation computes one output, from a window of any size and rank. Positions in the padding wrap around
// to large numbers, so one comparison finds both ends.
{% include "combine.wgsl" %}
{# ConvTranspose looks up the first window that covers each output, and that window's tap, in `origins`. #}
{% set transposed = origins is defined %}
const NOWHERE = 0xffffffffu;

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  var plane = thread;
  var area = 1u;
  var taps = 1u;
{% for axis in range(rank) | reverse %}
{% if transposed %}
  let entry{{ axis }} = load_origins(p.table{{ axis }} + plane % p.outputs{{ axis }});
  let origin{{ axis }} = entry{{ axis }}.y;
{% else %}
  let origin{{ axis }} = plane % p.outputs{{ axis }} * p.stride{{ axis }} - p.before{{ axis }};
{% endif %}
  plane /= p.outputs{{ axis }};
  area *= p.length{{ axis }};
  taps *= p.kernel{{ axis }};
  var turn{{ axis }} = p.first{{ axis }};
{% endfor %}
{% if kind == "weighted" %}
  let start = plane / p.filters * area;
{% elif kind == "columns" %}
  let start = plane * taps * area;
{% else %}
  let start = plane * area;
{% endif %}
{% if resumes %}
  // An earlier pass has done the first part of the window.
  let saved = load_state(thread);
  var total = bitcast<Value>(saved.{{ "xy" if x.itemsize == 8 else "x" }});
  var best_index = saved.z;
  var best_offset = saved.w;
{% else %}
{% if bias is defined %}
  var total = get_bias(plane % p.channels);
{% else %}
  var total = Value();
{% endif %}
  var best_index = NOWHERE;
  var best_offset = 0u;
{% endif %}
  for (var n = 0u; n < p.count; n++) {
    var inside = true;
    var offset = 0u;
    var tap = 0u;
    var index = 0u;
{% for axis in range(rank) %}
    let at{{ axis }} = origin{{ axis }} + turn{{ axis }} * p.step{{ axis }};
{% if transposed %}
    let tap{{ axis }} = entry{{ axis }}.x + turn{{ axis }} * p.tap_step{{ axis }};
    inside &= at{{ axis }} < p.length{{ axis }} && tap{{ axis }} < p.kernel{{ axis }};
{% else %}
    let tap{{ axis }} = turn{{ axis }};
    inside &= at{{ axis }} < p.length{{ axis }};
{% endif %}
    offset = offset * p.length{{ axis }} + at{{ axis }};
    tap = tap * p.kernel{{ axis }} + tap{{ axis }};
{% if has_indices %}
    index += at{{ axis }} * p.index_stride{{ axis }};
{% endif %}
{% endfor %}
{% if kind == "weighted" and not transposed %}
    // The padding is multiplied like any other zero.
    total += select(0.0, get_x(select(0u, start + offset, inside)), inside) * get_w(plane % p.channels * taps + tap);
{% else %}
    if inside {
      let found = value(bits_x(start + offset{% if kind == "columns" %} + tap * area{% endif %}));
{% if kind == "weighted" %}
      total += found * get_w(plane % p.channels * taps + tap);
{% elif has_indices %}
      if best_index == NOWHERE || any(combine(total, found) != total) {
        total = found;
        best_index = start + index;
        best_offset = start + offset;
      }
{% else %}
      total = combine(total, found);
{% endif %}
    }
{% endif %}
    turn{{ rank - 1 }}++;
{% for axis in range(rank - 1, 0, -1) %}
    if turn{{ axis }} == p.turns{{ axis }} { turn{{ axis }} = 0u; turn{{ axis - 1 }}++; }
{% endfor %}
  }
{% if y is not defined and x.itemsize == 8 %}
  store_state(thread, vec4(total, best_index, best_offset));
{% elif y is not defined %}
  store_state(thread, vec4(bitcast<u32>(total), 0u, best_index, best_offset));
{% elif kind == "average" %}
  let count =
{% for axis in range(rank) %}
    counted(origin{{ axis }}, p.kernel{{ axis }}, p.step{{ axis }}, p.low{{ axis }}, p.high{{ axis }}){{ ";" if loop.last else " *" }}
{% endfor %}
  put_y(thread, result(total, count));
{% elif has_indices %}
  // The keys that rank elements do not keep a NaN's bits or a zero's sign.
  put_y(thread, select(bits_x(best_offset), result(Value()), all(total == Value())));
{% else %}
  put_y(thread, result(total));
{% endif %}
{% if indices is defined %}
  put_indices(thread, vec2(best_index, select(0u, NOWHERE, best_index == NOWHERE)));
{% endif %}
}

// One output for each invocation, from a window of any size and rank. Positions in the padding wrap around
// to large numbers, so one comparison finds both ends.
{% include "combine.wgsl" %}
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
  let start = {{ {"weighted": "plane / p.filters", "columns": "plane * taps"}.get(kind, "plane") }} * area;
{% if resumes %}
  let saved = load_state(thread);
  var total = bitcast<Value>(saved.{{ "xy" if x.itemsize == 8 else "x" }});
  var best_index = saved.z;
{% else %}
  var total = {{ "get_bias(plane % p.channels)" if bias is defined else "Value()" }};
  var best_index = NOWHERE;
{% endif %}
  for (var n = 0u; n < p.count; n++) {
    var inside = true;
    var offset = 0u;
    var tap = 0u;
    var index = 0u;
{% for axis in range(rank) %}
    let at{{ axis }} = origin{{ axis }} + turn{{ axis }} * p.step{{ axis }};
    let tap{{ axis }} = {{ "entry%d.x + turn%d * p.tap_step%d" % (axis, axis, axis) if transposed else "turn%d" % axis }};
    inside &= at{{ axis }} < p.length{{ axis }}{{ " && tap%d < p.kernel%d" % (axis, axis) if transposed }};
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
      let found = value(bits_x(start + offset{{ " + tap * area" if kind == "columns" }}));
{% if kind == "weighted" %}
      total += found * get_w(plane % p.channels * taps + tap);
{% elif has_indices %}
      let ranked = ranking(found);
      if best_index == NOWHERE || any(combine(ranking(total), ranked) != ranking(total)) {
        total = found;
        best_index = start + index;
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
{% if y is not defined %}
  store_state(thread, vec4({{ "total" if x.itemsize == 8 else "bitcast<u32>(total), 0u" }}, best_index, 0u));
{% elif kind == "average" %}
  let count = {% for axis in range(rank) %}{{ " * " if axis }}counted(origin{{ axis }}, p.kernel{{ axis }}, p.step{{ axis }}, p.low{{ axis }}, p.high{{ axis }}){% endfor %};
  put_y(thread, result(total, count));
{% else %}
  put_y(thread, result(total));
{% endif %}
{% if indices is defined %}
  put_indices(thread, vec2(best_index, select(0u, NOWHERE, best_index == NOWHERE)));
{% endif %}
}
{% if has_indices %}

// The two zeros are equal, and so are all NaNs: the first of them is the maximum.
fn ranking(found: Value) -> Value {
{% if "float" in x.dtype %}
{% set sign, nan = {
  "float16": ("0x8000u", "0x7c01u"), "bfloat16": ("0x8000u", "0x7f81u"), "float32": ("0x80000000u", "0x7f800001u"),
  "float64": ("vec2(0u, 0x80000000u)", "vec2(1u, 0x7ff00000u)")}[x.dtype] %}
  let key = select(found, value({{ x.bits }}()), all(found == value({{ sign }})));
{% if skips_nan %}
  return key;
{% else %}
  return select(key, value({{ nan }}), all(combine(key, value({{ nan }})) == key));
{% endif %}
{% else %}
  return found;
{% endif %}
}
{% endif %}

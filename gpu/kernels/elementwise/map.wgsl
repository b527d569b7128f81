{# Planned by map.py. `accesses` pairs each operand's name with how the lanes of an invocation lie in it:
     scalar    it has one element for all outputs
     flat      as in the output, so that no coordinates are needed
     vector    side by side, aligned
     shared    all at one element
     strided   anywhere
   `located` names the operands of the last three kinds, whose offsets come from the output's coordinates. #}
{% from "lanes.wgsl" import packed_halves, packed_unit %}
{# An operand without a view stands for its own position. #}
{% set view_of = {"a": a, "b": b, "c": c, "d": d} %}
{% set inner = rank - 1 %}
{% macro element(name, at) %}
{% if view_of[name] is defined %}
get_{{ name }}({{ at }})
{%- else %}
{{ at }}
{%- endif %}
{% endmacro %}
{# Statements that step to the next position on `axis` and carry like an odometer, which is cheaper than dividing. #}
{% macro advance(axis) %}
i{{ axis }}++;
if i{{ axis }} == p.length{{ axis }} {
  i{{ axis }} = 0u;
{% for name in located %}
  at_{{ name }} += p.stride_{{ name }}{{ axis - 1 }} - p.length{{ axis }} * p.stride_{{ name }}{{ axis }};
{% endfor %}
{% if axis > 1 %}
  {{ advance(axis - 1) | indent(2) }}
{% endif %}
}
{%- endmacro %}
// One formula for every element. An invocation computes {{ lanes }} neighbouring outputs.
fn formula(
{% for name, _ in accesses %}
  {{ name }}: {{ view_of[name].number if view_of[name] is defined else "u32" }},
{% endfor %}
) -> {{ y.number }} {
  return {{ formula }};
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% if located %}
  // The coordinates of the first output, and where they lie in each operand.
  var i0 = thread * {{ lanes }}u;
{% for axis in range(inner, 0, -1) %}
  var i{{ axis }} = i0 % p.length{{ axis }};
  i0 /= p.length{{ axis }};
{% endfor %}
{% for name in located %}
  var at_{{ name }} = p.start_{{ name }}{% for axis in range(rank) %} + i{{ axis }} * p.stride_{{ name }}{{ axis }}{% endfor %};
{% endfor %}
{% endif %}

  // The loads that serve several lanes.
{% for name, access in accesses %}
{% set view = view_of[name] %}
{% if access == "flat" %}
{% for unit in range(lanes // view.lanes) %}
  let {{ name }}_unit{{ unit }} = load_{{ name }}(thread * {{ lanes // view.lanes }}u + {{ unit }}u);
{% endfor %}
{% elif access == "vector" %}
{% for unit in range(lanes // view.lanes) %}
  let {{ name }}_unit{{ unit }} = load_{{ name }}(at_{{ name }} / {{ view.lanes }}u + {{ unit }}u);
{% endfor %}
{% elif access == "scalar" %}
  let {{ name }}_all = {{ element(name, "p.start_" ~ name) }};
{% elif access == "shared" %}
  let {{ name }}_all = {{ element(name, "at_" ~ name) }};
{% endif %}
{% endfor %}

  // The operands of each lane.
{% for k in range(lanes) %}
{% set is_last_lane = loop.last %}
{% for name, access in accesses %}
{% set view = view_of[name] %}
{% if access in ("scalar", "shared") %}
  let {{ name }}{{ k }} = {{ name }}_all;
{% elif access == "strided" %}
  let {{ name }}{{ k }} = {{ element(name, "at_" ~ name) }};
{% if not is_last_lane %}
  at_{{ name }} += p.stride_{{ name }}{{ inner }};
{% endif %}
{% elif view.width == 64 %}
  let {{ name }}{{ k }} = {{ name }}_unit{{ k // 2 }}.{{ "xy" if k is even else "zw" }};
{% else %}
  let {{ name }}{{ k }} = decode_{{ name }}(lane_{{ name }}({{ name }}_unit{{ k // view.lanes }}, {{ k % view.lanes }}u));
{% endif %}
{% endfor %}
{% if straddles and located and not is_last_lane %}
  {{ advance(inner) | indent(2) }}
{% endif %}
{% endfor %}

{% for k in range(lanes) %}
  let result{{ k }} = formula({% for name, _ in accesses %}{{ name }}{{ k }}{{ ", " if not loop.last }}{% endfor %});
{% if y.dtype != "float16" %}
  let y{{ k }} = encode_y(result{{ k }});
{% endif %}
{% endfor %}
{% set stores = lanes // y.lanes %}
{% for unit in range(stores) %}
{% set first = unit * y.lanes %}
{% set at = "thread" if stores == 1 else "%du * thread + %du" % (stores, unit) %}
{% set value %}
{% if y.dtype == "float16" %}
{{ packed_halves(y, "result%d", first=first) }}
{%- elif y.width == 64 %}
vec4(y{{ first }}, y{{ first + 1 }})
{%- else %}
{{ packed_unit(y, "y%d", first) }}
{%- endif %}
{% endset %}
{% if loop.first %}
  store_y({{ at }}, {{ value }});
{% else %}
  if {{ at }} < p.units { store_y({{ at }}, {{ value }}); }
{% endif %}
{% endfor %}
}
{% for library in libraries %}

{% include library ~ ".wgsl" %}
{% endfor %}

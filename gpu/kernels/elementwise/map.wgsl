{# How the lanes of an invocation lie in an operand:
     scalar    it has one element for all outputs
     flat      as in the output, so that no coordinates are needed
     vector    side by side, aligned
     shared    all at one element
     strided   anywhere #}
{% import "lanes.wgsl" as pack %}
{% set stored = {} %}
{% for view in views %}{% set _ = stored.update({view.name: view}) %}{% endfor %}
{% set located = accesses | rejectattr(1, "in", ["scalar", "flat"]) | map(attribute=0) | list %}
{% set inner = rank - 1 %}
{% macro fetch(name, at) %}{{ "get_%s(%s)" % (name, at) if name in stored else at }}{% endmacro %}
// One formula for every element. An invocation computes {{ lanes }} neighbouring outputs.
fn formula({% for name, _ in accesses %}{{ ", " if not loop.first }}{{ name }}: {{ stored[name].number if name in stored else "u32" }}{% endfor %}) -> {{ y.number }} {
  return {{ formula }};
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% if located %}
  var i0 = thread * {{ lanes }}u;
{% for axis in range(inner, 0, -1) %}
  var i{{ axis }} = i0 % p.length{{ axis }};
  i0 /= p.length{{ axis }};
{% endfor %}
{% for name in located %}
  var at_{{ name }} = p.start_{{ name }}{% for axis in range(rank) %} + i{{ axis }} * p.stride_{{ name }}{{ axis }}{% endfor %};
{% endfor %}
{% endif %}
{% for name, access in accesses %}
{% if access in ["flat", "vector"] %}
{% set v = stored[name] %}
{% for unit in range(lanes // v.lanes) %}
  let {{ name }}_unit{{ unit }} = load_{{ name }}({{ "thread * %du" % (lanes // v.lanes) if access == "flat" else "at_%s / %du" % (name, v.lanes) }} + {{ unit }}u);
{% endfor %}
{% elif access != "strided" %}
  let {{ name }}_all = {{ fetch(name, ("p.start_" if access == "scalar" else "at_") ~ name) }};
{% endif %}
{% endfor %}
{% for k in range(lanes) %}
{% for name, access in accesses %}
{% if access in ["flat", "vector"] and stored[name].itemsize == 8 %}
  let {{ name }}{{ k }} = {{ name }}_unit{{ k // 2 }}.{{ "zw" if k % 2 else "xy" }};
{% elif access in ["flat", "vector"] %}
  let {{ name }}{{ k }} = decode_{{ name }}(lane_{{ name }}({{ name }}_unit{{ k // stored[name].lanes }}, {{ k % stored[name].lanes }}u));
{% elif access == "strided" %}
  let {{ name }}{{ k }} = {{ fetch(name, "at_" ~ name) }};
{% if k + 1 < lanes %}
  at_{{ name }} += p.stride_{{ name }}{{ inner }};
{% endif %}
{% else %}
  let {{ name }}{{ k }} = {{ name }}_all;
{% endif %}
{% endfor %}
{% if straddles and located and k + 1 < lanes %}
{# The lanes cross the ends of rows. Carrying like an odometer is cheaper than dividing for each. #}
{% for axis in range(inner, 0, -1) %}
{% set indent = "  " * (rank - axis) %}
{{ indent }}i{{ axis }}++;
{{ indent }}if i{{ axis }} == p.length{{ axis }} {
{{ indent }}  i{{ axis }} = 0u;
{% for name in located %}
{{ indent }}  at_{{ name }} += p.stride_{{ name }}{{ axis - 1 }} - p.length{{ axis }} * p.stride_{{ name }}{{ axis }};
{% endfor %}
{% endfor %}
  {{ "}" * inner }}
{% endif %}
{% endfor %}
{% for k in range(lanes) %}
  let y{{ k }} = {{ "" if y.dtype == "float16" else "encode_y" }}(formula({% for name, _ in accesses %}{{ ", " if not loop.first }}{{ name }}{{ k }}{% endfor %}));
{% endfor %}
{% if y.itemsize == 8 %}
  store_y(2u * thread, vec4(y0, y1));
  if 2u * thread + 1u < p.units { store_y(2u * thread + 1u, vec4(y2, y3)); }
{% else %}
  store_y(thread, {{ pack.halves(y, "y%d") if y.dtype == "float16" else pack.unit(y, "y%d") }});
{% endif %}
}
{% for library in libraries %}

{% include library ~ ".wgsl" %}
{% endfor %}

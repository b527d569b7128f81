{% from "index_runs.wgsl" import offset %}
{% from "lanes.wgsl" import lane, load, store_numbers %}
{% from "normalize_store.wgsl" import finish_unit with context %}
{# The lanes of a unit belong to one group, or with `strided` each to a column of its own, which has its own State. #}
{% set columns = range(x.lanes if strided else 1) %}
{% set last = held - 1 %}
{% macro position(n, k) %}{{ "place%d" % n if strided else "place%d * %du + %du" % (n, x.lanes, k) }}{% endmacro %}
{% macro index_of(name, n) %}
{{ name }}_base + {{ offset(dict(forms)[name].within, name ~ "_within", "(%s)" % position(n, 0)) }}
{%- endmacro %}
{# Statements that declare `name` as a sum over `lanes` of all units. The caller gives the term of unit n and lane k. #}
{% macro add_up(name, lanes) %}
  var {{ name }} = 0.0;
{% for n in range(held) %}
  {{ "if has_last " if n == last }}{ {{ name }} += {% for k in lanes %}{{ caller(n, k) }}{{ " + " if not loop.last }}{% endfor %}; }
{% endfor %}
{% endmacro %}
// A team holds a group in its registers, {{ held }} units for each member, so that x is read only once.
fn run(thread: u32, local: u32) {
  let team = {{ "%du" % team if team else "p.team" }};
  let member = thread & (team - 1u);
  let group = min(thread, p.threads - 1u) >> countTrailingZeros(team);
{% if strided %}
  let base = group / p.stride * p.units * p.stride + group % p.stride;
{% elif ragged %}
  // Rows of an odd length share a word in pairs. The half that is the other row's counts as minus infinity.
  // The first row's team stores that word, with the State of the second's, which is next to it in the workgroup.
  let base = group * p.count / 2u;
  let starts_midway = group % 2u == 1u;
{% else %}
  let base = group * p.units;
{% endif %}
{% for name, form in forms %}
  let {{ name }}_base = {{ offset(form.between, name ~ "_between", "group") }};
{% endfor %}
  // Only a member's last unit can lie past the group's end. It then repeats the group's last, and is not counted.
  let has_last = member + {{ last }}u * team < p.units;
{% for n in range(held) %}
  let place{{ n }} = min(member + {{ n }}u * team, p.units - 1u);
  let unit{{ n }} = base + place{{ n }}{{ " * p.stride" if strided }};
  let loaded{{ n }} = {{ load(x, "unit%d" % n) }};
{% for view in [addend0, addend1] if view is defined %}
  let {{ view.name }}_{{ n }} = {{ load(view, "(%s) / %du" % (index_of(view.name, n), view.lanes)) }};
{% endfor %}
{% endfor %}
{% for n in range(held) %}
{% for k in range(x.lanes) %}
  var x{{ n }}_{{ k }} = decode_x({{ lane(x, "loaded%d" % n, k) }})
{%- for view in [addend0, addend1] if view is defined %}
 + decode_{{ view.name }}({{ lane(view, "%s_%d" % (view.name, n), k) }})
{%- endfor %};
{% endfor %}
{% endfor %}
{% if ragged %}
  let shares_first = starts_midway && place0 == 0u;
  let shares_last = !starts_midway && place{{ last }} == p.units - 1u;
  let next_row_first = x{{ last }}_1;
  x0_0 = select(x0_0, -infinity(), shares_first);
  x{{ last }}_1 = select(x{{ last }}_1, -infinity(), shares_last);
{% endif %}
{% for c in columns %}
{% set lanes = [c] if strided else range(x.lanes) %}

  // A member's own State comes from two passes over its registers, which is cheaper than merging one for each element.
{% if method == "variance" %}
  let count{{ c }} = f32({{ lanes | length }}u * ({{ last }}u + u32(has_last)));
{% call(n, k) add_up("sum%d" % c, lanes) %}x{{ n }}_{{ k }}{% endcall %}
  let mean{{ c }} = sum{{ c }} / max(count{{ c }}, 1.0);
{% call(n, k) add_up("squares%d" % c, lanes) %}square(x{{ n }}_{{ k }} - mean{{ c }}){% endcall %}
  let own{{ c }} = State(count{{ c }}, sum{{ c }}, squares{{ c }}, 0.0);
{% elif fold.kind == "exponentials" %}
  var peak{{ c }} = -LARGEST;
{% for n in range(held) %}
{% for k in lanes %}
  peak{{ c }} = max(peak{{ c }}, x{{ n }}_{{ k }});
{% endfor %}
{% endfor %}
{% for n in range(held) %}
{% for k in lanes %}
  let term{{ n }}_{{ k }} = falling_exp(x{{ n }}_{{ k }} - peak{{ c }});
{% endfor %}
{% endfor %}
{% call(n, k) add_up("sum%d" % c, lanes) %}term{{ n }}_{{ k }}{% endcall %}
  // No gap is positive, so their sum is NaN only if an element is NaN or plus infinity.
{% call(n, k) add_up("gaps%d" % c, lanes) %}(x{{ n }}_{{ k }} - peak{{ c }}){% endcall %}
  let own{{ c }} = select(State(peak{{ c }}, sum{{ c }}), State(LARGEST, nan()), float_is_nan(gaps{{ c }}));
{% elif fold.kind == "sum" %}
{% call(n, k) add_up("own%d" % c, lanes) %}{{ "abs" if fold.power == 1 else "square" }}(x{{ n }}_{{ k }}){% endcall %}
{% else %}
  var own{{ c }} = identity();
{% for n in range(held) %}
{% for k in lanes %}
  own{{ c }} = merge(own{{ c }}, lift({{ lane(x, "loaded%d" % n, k) }}, {{ position(n, k) }}));
{% endfor %}
{% endfor %}
{% endif %}
{% if not loop.first %}
  workgroupBarrier();
{% endif %}
  merge_team(own{{ c }}, local);
  workgroupBarrier();
  let settled{{ c }} = settle(partial[local - member]);
{% if method == "Softmax" %}
  let rescale{{ c }} = apply(peak{{ c }}, settled{{ c }}, 0u);
{% endif %}
{% endfor %}

  if thread >= p.threads { return; }
{% for n in range(held) %}
  if {{ "has_last" if n == last else "true" }}{{ " && !shares_first" if ragged and n == 0 }} {
{% for name, _ in forms if not name.startswith("addend") %}
    let {{ name }}_at = {{ index_of(name, n) }};
{% endfor %}
{% for k in range(x.lanes) %}
{% set c = k if strided else 0 %}
{% if method == "Softmax" %}
    var normalised{{ k }} = term{{ n }}_{{ k }} * rescale{{ c }};
{% else %}
    var normalised{{ k }} = apply(x{{ n }}_{{ k }}, settled{{ c }}, {{ position(n, k) }});
{% endif %}
{% endfor %}
{% if ragged and n == last %}
    if shares_last { normalised1 = apply(next_row_first, settle(partial[local - member + team]), 0u); }
{% endif %}
    {{ finish_unit("unit%d" % n) | indent(4) }}
{% if saved_sum is defined %}
    {{ store_numbers(saved_sum, "unit%d" % n, "x%d_%%d" % n) }}
{% endif %}
  }
{% endfor %}
}

fn square(x: f32) -> f32 { return x * x; }

{% include "team.wgsl" %}
{% include "normalize_methods.wgsl" %}

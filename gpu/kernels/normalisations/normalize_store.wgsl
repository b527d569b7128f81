{% from "lanes.wgsl" import lane, load, store_numbers %}
{# Statements that scale, shift, activate and store the numbers normalised0, normalised1, ... as one unit.
   Each of scale, bias and gate that exists is read at the index in the variable NAME_at. #}
{% macro finish_unit(unit) %}
{% for view in [scale, bias, gate] if view is defined %}
let {{ view.name }} = {{ load(view, "%s_at / %du" % (view.name, view.lanes)) }};
{% endfor %}
{% for k in range(y.lanes) %}
var out{{ k }} = normalised{{ k }};
{% if scale is defined %}
out{{ k }} *= decode_scale({{ lane(scale, "scale", k) }});
{% endif %}
{% if bias is defined %}
out{{ k }} += decode_bias({{ lane(bias, "bias", k) }});
{% endif %}
{% if gate is defined %}
out{{ k }} *= activate(decode_gate({{ lane(gate, "gate", k) }}));
{% elif activation %}
out{{ k }} = activate(out{{ k }});
{% endif %}
{% endfor %}
{{ store_numbers(y, unit, "out%d") }}
{%- endmacro %}

{% from "index_runs.wgsl" import offset %}
{% from "lanes.wgsl" import lane, load %}
{% from "normalize_store.wgsl" import finish_unit with context %}
// Normalises one unit with the numbers that an earlier pass has settled for its group.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  // Backwards, since what the fold read last is still in the cache.
  let unit = p.threads - 1u - thread;
  let loaded = {{ load(x, "unit") }};
  let i = unit * {{ x.lanes }}u;
{% for operand in operands %}
  let {{ operand.name }}_at = {{ offset(operand.form, operand.uniforms, "i") }};
{% endfor %}
{# If a unit `straddles` the end of a row, each lane finds its own group. That is quicker than storing halves of words. #}
{% set groups = operands | selectattr("name", "eq", "settled") | first %}
{% for k in range(x.lanes) %}
  let normalised{{ k }} = apply(
    decode_x({{ lane(x, "loaded", k) }}),
{% if straddles %}
    load_settled({{ offset(groups.form, groups.uniforms, "(i + %du)" % k) }}),
{% else %}
    load_settled(settled_at + {{ k if is_settled_by_lane else 0 }}u),
{% endif %}
    {{ "(i + %du) / p.inner %% p.count" % k if method == "Hardmax" else "0u" }},
  );
{% endfor %}
  {{ finish_unit("unit") | indent(2) }}
}

{% include "normalize_methods.wgsl" %}

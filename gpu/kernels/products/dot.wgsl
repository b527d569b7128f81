// One part of one output's sum of products, for each team of p.team neighbouring invocations.
{% set is_float = arithmetic == "float32" %}
{% set fetch = "get" if is_float else "bits" %}
{% if arithmetic == "float64" %}
{% for library in ["int64", "float64", "double_sum", "double_product"] %}
{% include library ~ ".wgsl" +%}
{% endfor %}
alias Sum = vec2<u32>;
fn plus(a: Sum, b: Sum) -> Sum { return add_doubles(a, b); }
fn times(a: Sum, b: Sum) -> Sum { return double_product(a, b); }
{% elif arithmetic == "uint64" %}
{% include "int64.wgsl" %}

alias Sum = vec2<u32>;
fn plus(a: Sum, b: Sum) -> Sum { return add64(a, b); }
fn times(a: Sum, b: Sum) -> Sum { return multiply64(a, b); }
{% else %}
alias Sum = {{ "f32" if is_float else "u32" }};
fn plus(a: Sum, b: Sum) -> Sum { return a + b; }
fn times(a: Sum, b: Sum) -> Sum { return a * b; }
{% endif %}
{% macro factor(name) %}
{{ {"float32": "p.%s" % name, "uint32": "p.%s0" % name}.get(arithmetic, "vec2(p.%s0, p.%s1)" % (name, name)) }}
{%- endmacro %}

var<workgroup> partial: array<Sum, WORKGROUP_SIZE>;

fn run(thread: u32, local: u32) {
  let member = thread % p.team;
  let slot = thread / p.team;
  let output = slot % p.outputs;
  let start = slot / p.outputs * p.part_length;
  let end = select(0u, min(start + p.part_length, p.inner), thread < p.threads);
  let a_start = outputs_a(output);
{% if b is defined %}
  let b_start = outputs_b(output);
{% endif %}
  var sum = Sum();
  // Four terms at a time keep memory busy.
  for (var first = start + member; first < end; first += 4u * p.team) {
{% for n in range(4) %}
    let k{{ n }} = min(first + {{ n }}u * p.team, end - 1u);
{% set left = "%s_a(a_start + inner_a(k%d))" % (fetch, n) %}
    let term{{ n }} = {{ "times(%s, %s_b(b_start + inner_b(k%d)))" % (left, fetch, n) if b is defined else left }};
{% endfor %}
{% for n in range(4) %}
    sum = plus(sum, select(Sum(), term{{ n }}, first + {{ n }}u * p.team < end));
{% endfor %}
  }
  partial[local] = sum;
  for (var reach = p.team / 2u; reach > 0u; reach /= 2u) {
    workgroupBarrier();
    if member < reach {
      sum = plus(sum, partial[local + reach]);
      partial[local] = sum;
    }
  }
  if member != 0u || thread >= p.threads { return; }
  sum = times(sum, {{ factor("scale") }});
{% if c is defined %}
  sum = plus(sum, times({{ fetch }}_c(outputs_c(output)), {{ factor("weight") }}));
{% endif %}
  set_y(slot, bitcast<{{ y.number }}>(sum));
}

{% include "offsets.wgsl" %}

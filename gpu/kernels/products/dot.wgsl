{# Planned by dot.py. Without view b, the terms are the elements of a. #}
{# An element as a Sum. A narrow integer is extended by its sign. #}
{% macro element(name, index) %}Sum(get_{{ name }}({{ index }})){% endmacro %}
// Each team of p.team neighbouring invocations adds up one part of one output's sum of products.
{% if arithmetic == "float64" %}
{% include "int64.wgsl" +%}
{% include "float64.wgsl" +%}
{% include "float64_sum.wgsl" +%}
{% include "float64_product.wgsl" +%}
alias Sum = vec2<u32>;
fn plus(a: Sum, b: Sum) -> Sum { return add_doubles(a, b); }
fn times(a: Sum, b: Sum) -> Sum { return multiply_doubles(a, b); }
{% elif arithmetic == "uint64" %}
{% include "int64.wgsl" %}

alias Sum = vec2<u32>;
fn plus(a: Sum, b: Sum) -> Sum { return add64(a, b); }
fn times(a: Sum, b: Sum) -> Sum { return multiply64(a, b); }
{% else %}
alias Sum = {{ "f32" if arithmetic == "float32" else "u32" }};
fn plus(a: Sum, b: Sum) -> Sum { return a + b; }
fn times(a: Sum, b: Sum) -> Sum { return a * b; }
{% endif %}
{# A uniform factor as a Sum. Unless it is an f32, it comes as two words. #}
{% macro factor(name) %}
{% if arithmetic == "float32" %}
p.{{ name }}
{%- elif arithmetic == "uint32" %}
p.{{ name }}0
{%- else %}
vec2(p.{{ name }}0, p.{{ name }}1)
{%- endif %}
{% endmacro %}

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
{% if b is defined %}
    let term{{ n }} = times({{ element("a", "a_start + inner_a(k%d)" % n) }}, {{ element("b", "b_start + inner_b(k%d)" % n) }});
{% else %}
    let term{{ n }} = {{ element("a", "a_start + inner_a(k%d)" % n) }};
{% endif %}
{% endfor %}
{% for n in range(4) %}
    sum = plus(sum, select(Sum(), term{{ n }}, first + {{ n }}u * p.team < end));
{% endfor %}
  }
  // Add up the team's sums. Its first member gets the total.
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
  sum = plus(sum, times({{ element("c", "outputs_c(output)") }}, {{ factor("weight") }}));
{% endif %}
  set_y(slot, bitcast<{{ y.number }}>(sum));
}

{% include "offsets.wgsl" %}

{% from "lanes.wgsl" import lane, load, store_numbers %}
// Each head has p.slots invocations. The first p.turning of them each turn {{ cosines.lanes }} pairs, in {{ span }} units.
// The others each copy one unit of what is not turned.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let head = thread / p.slots;
  let slot = thread % p.slots;
  let second_units = {{ span - 1 }}u * p.turning;
  let head_start = head * (p.slots + second_units);
  if slot >= p.turning {
    let unit = head_start + second_units + slot;
    {{ "put" if y.lanes == 1 else "store" }}_y(unit, {{ load(x, "unit") }});
    return;
  }
  let units = head_start + {{ "pair_places(slot, p.turning)" if span == 2 else "vec2(slot)" }};
{% for n in range(span) %}
  let loaded{{ n }} = {{ load(x, "units[%d]" % n) }};
{% endfor %}

{% if are_heads_first %}
  let token = head / (p.heads * p.sequence) * p.sequence + head % p.sequence;
{% else %}
  let token = head / p.heads;
{% endif %}
{# Positions are known to be in range, so their low words are enough. #}
{% if positioning == "listed" %}
  let position = bits_positions(token).x;
{% elif positioning == "start" %}
  let position = bits_positions(0u).x + token % p.sequence;
{% else %}
  let position = token;
{% endif %}
  let cosine = {{ load(cosines, "position * p.turning + slot") }};
  let sine = {{ load(sines, "position * p.turning + slot") }};

{# The elements of the units are numbered together, and each pair gives two of those numbers. #}
{% macro element(n) %}decode_x({{ lane(x, "loaded%d" % (n // x.lanes), n % x.lanes) }}){% endmacro %}
{% for k in range(cosines.lanes) %}
{% set first, second = (2 * k, 2 * k + 1) if is_interleaved else (k, k + x.lanes) %}
  let turned{{ k }} = rotate(
    {{ element(first) }},
    {{ element(second) }},
    decode_cosines({{ lane(cosines, "cosine", k) }}) * p.scale,
    decode_sines({{ lane(sines, "sine", k) }}) * p.scale,
  );
  let out{{ first // x.lanes }}_{{ first % x.lanes }} = turned{{ k }}.x;
  let out{{ second // x.lanes }}_{{ second % x.lanes }} = turned{{ k }}.y;
{% endfor %}
{% for n in range(span) %}
  {{ store_numbers(y, "units[%d]" % n, "out%d_%%d" % n) }}
{% endfor %}
}

{% include "rotation.wgsl" %}

{% from "lanes.wgsl" import lane, load, store_numbers %}
// Each head has p.slots invocations. The first p.pair_units of them each turn {{ x.lanes }} pairs, which fill two units.
// The others each copy one unit of what is not turned.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let head = thread / p.slots;
  let slot = thread % p.slots;
  let head_start = head * (p.slots + p.pair_units);
  if slot >= p.pair_units {
    let unit = head_start + p.pair_units + slot;
    {{ "put" if y.lanes == 1 else "store" }}_y(unit, {{ load(x, "unit") }});
    return;
  }
  let units = head_start + pair_places(slot, p.pair_units);
  let loaded0 = {{ load(x, "units[0]") }};
  let loaded1 = {{ load(x, "units[1]") }};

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
  let cosine = {{ load(cosines, "position * p.pair_units + slot") }};
  let sine = {{ load(sines, "position * p.pair_units + slot") }};

{# The elements of both units are numbered together, and each pair gives two of those numbers. #}
{% macro element(n) %}decode_x({{ lane(x, "loaded%d" % (n // x.lanes), n % x.lanes) }}){% endmacro %}
{% for k in range(x.lanes) %}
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
  {{ store_numbers(y, "units[0]", "out0_%d") }}
  {{ store_numbers(y, "units[1]", "out1_%d") }}
}

{% include "rotation.wgsl" %}

{% from "lanes.wgsl" import load %}
// A line is p.length slices along the time axis. p.written of them, from its item's start on, come from the update.
fn fetch(i: u32) -> {{ x.unit }} {
  let slice = i / p.pieces;
  let line = slice / p.length;
  let time = (slice % p.length + p.length - start_of(line / p.lines_per_item)) % p.length;
  if time >= p.written { return {{ load(x, "i") }}; }
  return {{ load(update, "(line * p.written + time) * p.pieces + i % p.pieces") }};
}

fn start_of(item: u32) -> u32 {
{% if starts is defined %}
  let start = bits_starts(item);
  if start.y == 0u { return start.x % p.length; }
  return divide_unsigned64(start, vec2(p.length, 0u)).z;
{% else %}
  return 0u;
{% endif %}
}

{% include "sweep.wgsl" +%}
{% include "int64.wgsl" %}

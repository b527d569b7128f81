{% from "lanes.wgsl" import load %}
fn fetch(i: u32) -> {{ x.unit }} {
  let slice = i / p.pieces;
  // The slice's place on the first two axes.
  var place = vec2(slice / p.columns, slice % p.columns);
  let time = place[{{ time_axis }}];
  let reversed = bits_lengths(place[{{ 1 - time_axis }}]).x;
  place[{{ time_axis }}] = select(time, reversed - 1u - time, time < reversed);
  return {{ load(x, "(place.x * p.columns + place.y) * p.pieces + i % p.pieces") }};
}

{% include "sweep.wgsl" %}

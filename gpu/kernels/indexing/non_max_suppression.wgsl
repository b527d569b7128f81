{# Planned by non_max_suppression.py. #}
// A line is one class of one image. Its queue holds its boxes by descending score, and NONE for those that are out.
const NONE = 0xffffffffu;

{% if step == "queue" %}
{% set lifts, finishes = "", False %}
fn run(thread: u32, local: u32) {
  if thread <= p.lines { set_tallies(thread, 0u); }
  if thread >= p.lines * p.count { return; }
  let box = finish(load_sorted(thread)).x;
  let score = get_scores(thread - thread % p.count + box);
  let is_dropped = float_key(score) {{ "<=" if drops_equal else "<" }} float_key(p.least_score);
  set_queue(thread, select(box, NONE, is_dropped || float_is_nan(score)));
}

{% include "fold.wgsl" +%}
{% elif step == "settle" %}
// A workgroup selects from one tile of a line, box by box.
var<workgroup> waiting: array<u32, {{ tile }}>;
var<workgroup> earlier_tally: u32;

fn run(thread: u32, local: u32) {
  let line = thread / WORKGROUP_SIZE;
  let is_live = line < p.lines;
  let size = p.stop - p.start;
  for (var place = local; place < size; place += WORKGROUP_SIZE) {
    waiting[place] = NONE;
    if is_live { waiting[place] = get_queue(line * p.count + p.start + place); }
  }
  if local == 0u { earlier_tally = get_tallies(min(line, p.lines)); }
  var tally = workgroupUniformLoad(&earlier_tally);
  if is_live && local == 0u { set_earlier(line, tally); }
  for (var place = 0u; place < size && tally < p.most; place++) {
    let pick = workgroupUniformLoad(&waiting[place]);
    if pick == NONE { continue; }
    if local == 0u { set_picks(line * p.most + tally, pick); }
    tally++;
    let picked = edges_of(line, pick);
    for (var later = place + 1u + local; later < size; later += WORKGROUP_SIZE) {
      let box = waiting[later];
      if box != NONE && overlap_too_much(picked, edges_of(line, box)) { waiting[later] = NONE; }
    }
  }
  if is_live && local == 0u { set_tallies(line, tally); }
}
{% elif step == "suppress" %}
// Holds each box beyond the tile against those that the tile has given.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let line = thread / (p.count - p.stop);
  let place = line * p.count + p.stop + thread % (p.count - p.stop);
  let box = get_queue(place);
  let tally = get_tallies(line);
  if box == NONE || tally == p.most { return; }
  let own = edges_of(line, box);
  for (var n = get_earlier(line); n < tally; n++) {
    if overlap_too_much(edges_of(line, get_picks(line * p.most + n)), own) {
      set_queue(place, NONE);
      return;
    }
  }
}
{% else %}
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let line = thread / p.most;
  let row = get_starts(line) + thread % p.most;
  if row >= get_starts(line + 1u) { return; }
  put_y(3u * row, vec2(line / p.classes, 0u));
  put_y(3u * row + 1u, vec2(line % p.classes, 0u));
  put_y(3u * row + 2u, vec2(get_picks(thread), 0u));
}
{% endif %}
{% if boxes is defined %}

// The two low edges, and then the two high ones.
fn edges_of(line: u32, box: u32) -> vec4<f32> {
  let given = bitcast<vec4<f32>>(load_boxes(line / p.classes * p.count + box));
{% if is_centred %}
  return vec4(given.xy - 0.5 * given.zw, given.xy + 0.5 * given.zw);
{% else %}
  return vec4(min(given.xy, given.zw), max(given.xy, given.zw));
{% endif %}
}

fn area(edges: vec4<f32>) -> f32 {
  let sides = max(edges.zw - edges.xy, vec2(0.0));
  return sides.x * sides.y;
}

fn overlap_too_much(a: vec4<f32>, b: vec4<f32>) -> bool {
  let common_area = area(vec4(max(a.xy, b.xy), min(a.zw, b.zw)));
  return common_area > 0.0 && common_area > p.threshold * (area(a) + area(b) - common_area);
}
{% endif %}
{% include "floats.wgsl" %}

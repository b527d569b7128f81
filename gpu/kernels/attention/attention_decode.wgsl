{# Planned by decode.py. `block` is a Block. #}
{% from "loops.wgsl" import each with context %}
{% set appends = past_k is defined %}
{% set quads = block.lanes // 4 %}
{% set scorers = workgroup_size // 4 %}
// A workgroup takes four queries that share a head of keys through one part of those: it scores all of the part, turns
// the scores into weights, and sums the values. Teams read their rows straight into registers, a unit for each member.
{% if appends %}
// From there they also write them to the new cache.
{% endif %}
// A vector holds one number for each of the four queries, unless it is a quad of channels. Spare ones spread the banks.
var<workgroup> pieces: array<array<vec4<f32>, {{ block.team + 1 }}>, {{ 4 * block.teams }}>;
var<workgroup> scores: array<array<f32, 4>, {{ longest_part }}>;
var<workgroup> tallies: array<array<f32, {{ scorers + 4 }}>, 4>;
var<workgroup> shared_keys: vec2<u32>;

{# Where a team's n-th row lies in its block. #}
{% macro place(n) %}
team + {{ n * block.teams }}u
{%- endmacro %}
{# The h-th quad of channels in a unit. #}
{% macro quad_of(name, unit, h) %}
numbers_of_{{ name }}({{ unit }}){{ "[%d]" % h if quads > 1 }}
{%- endmacro %}
{# A loop over the blocks of keys or values, in which NAMEn is the invocation's unit of its team's n-th row. #}
{% macro each_block(name) %}
{% set source = "past_" ~ name if appends else name %}
  for (var first = keys.x; first < keys.y; first += {{ block.keys }}u) {
    // A branch between loads would make each wait for the one before, so past the edge the last row is repeated.
    let start = row_of_{{ source }}(batch, key_head, 0u) + {{ name }}_unit;
{% for n in range(block.rows) %}
    var {{ name }}{{ n }} = load_{{ source }}(start + min(first + {{ place(n) }} + sequence.key_row, p.last_row) * p.{{ source }}_stride2);
{% endfor %}
{% if appends %}
    // After the past rows come the new ones, and then zeros.
    if first + {{ block.keys }}u > sequence.past {
{% for n in range(block.rows) %}
      if first + {{ place(n) }} >= sequence.past { {{ name }}{{ n }} = new_{{ name }}(sequence, batch, key_head, first + {{ place(n) }}, {{ name }}_unit); }
{% endfor %}
    }
    if writes_cache & (member == {{ name }}_unit) {
      let present = row_of_present_{{ name }}(batch, key_head, first + team) + member;
{% for n in range(block.rows) %}
      if first + {{ place(n) }} < keys.y { store_present_{{ name }}(present + {{ n * block.teams }}u * p.present_{{ name }}_stride2, {{ name }}{{ n }}); }
{% endfor %}
    }
{% endif %}
{{ caller() }}  }
{% endmacro %}
fn run(thread: u32, local: u32) {
  var index = min(thread, p.threads - 1u) / WORKGROUP_SIZE;
  let first_row = index % p.row_tiles * 4u;
  index /= p.row_tiles;
  let part = index % p.parts;
  index /= p.parts;
  let key_head = index % p.key_heads;
  let batch = index / p.key_heads;
  let sequence = sequence_at(batch);
  let window = window_of_tokens(sequence, 0u, p.tokens - 1u);
{% if appends %}
  let writes_cache = (first_row == 0u) & (thread < p.threads);
  let visited = vec2(0u, p.capacity);
{% else %}
  let visited = window;
{% endif %}

  // Members beyond the end of a row repeat its last unit.
  let team = local / {{ block.team }}u;
  let member = local % {{ block.team }}u;
  let k_unit = min(member, p.k_width / {{ block.lanes }}u - 1u);
  let v_unit = min(member, p.v_width / {{ block.lanes }}u - 1u);
{% for lane in range(4) %}
  let q{{ lane }} = load_q(query_row(sequence, query_at(batch, key_head, first_row + {{ lane }}u)) + k_unit);
{% endfor %}
  // Where pieces are added up, an invocation stands for one of the queries.
  let scorer = local / 4u;
  let lane = local % 4u;
  let query = query_at(batch, key_head, first_row + lane);

  // Barriers need bounds that the compiler knows to be uniform.
  if local == 0u { shared_keys = min(visited.x + vec2(part, part + 1u) * p.part_keys, vec2(visited.y)); }
  let keys = workgroupUniformLoad(&shared_keys);

  var peak = NO_PEAK;
{% call each_block("k") %}
{% for h in range(quads) %}
    let queries{{ h }} = transpose(mat4x4({% for lane in range(4) %}{{ quad_of("q", "q%d" % lane, h) }}, {% endfor %}));
{% endfor %}
    // Each member multiplies its own channels, and then the pieces of each product are added up.
{% for n in range(block.rows) %}
    pieces[{{ place(n) }}][member] = select(vec4(0.0),
      {%+ for h in range(quads) %}{{ " + " if h }}queries{{ h }} * {{ quad_of("k", "k%d" % n, h) }}{% endfor %}, member == k_unit);
{% endfor %}
    workgroupBarrier();
    for (var own = scorer; own < {{ block.keys }}u; own += {{ scorers }}u) {
      var product = 0.0;
{% call each("other", block.team) %}product += pieces[own][other][lane];{% endcall %}
      let score = masked(product * p.scale, sequence, query, first + own);
      scores[first - keys.x + own][lane] = score;
      peak = max(peak, score);
    }
    workgroupBarrier();
{% endcall %}

  tallies[lane][scorer] = peak;
  workgroupBarrier();
{% call each("other", scorers) %}peak = max(peak, tallies[lane][other]);{% endcall %}
  var total = 0.0;
  for (var own = scorer; own < p.part_keys; own += {{ scorers }}u) {
    let weight = select(0.0, weight_of(scores[own][lane], peak), keys.x + own < keys.y);
    scores[own][lane] = weight;
    total += weight;
  }
  workgroupBarrier();
  tallies[lane][scorer] = total;

{% for h in range(quads) %}
{% for lane in range(4) %}
  var sum{{ lane }}_{{ h }} = vec4(0.0);
{% endfor %}
{% endfor %}
{% call each_block("v") %}
{% for n in range(block.rows) %}
    {
      let weights = scores[first - keys.x + {{ place(n) }}];
      // Rows that no query sees may hold anything.
      let unit = select({{ v.unit }}(), v{{ n }}, is_within(window, first + {{ place(n) }}));
{% for h in range(quads) %}
{% for lane in range(4) %}
      sum{{ lane }}_{{ h }} = fma(vec4(weights[{{ lane }}]), {{ quad_of("v", "unit", h) }}, sum{{ lane }}_{{ h }});
{% endfor %}
{% endfor %}
    }
{% endfor %}
{% endcall %}

  // The totals of the scorers and the sums of the teams are added up. The sums take the place of the pieces.
{% for h in range(quads) %}
{% if not loop.first %}
  workgroupBarrier();
{% endif %}
{% for lane in range(4) %}
  pieces[{{ place(lane) }}][member] = sum{{ lane }}_{{ h }};
{% endfor %}
  workgroupBarrier();
{% if loop.first %}
  total = 0.0;
{% call each("other", scorers) %}total += tallies[lane][other];{% endcall %}
{% endif %}
  for (var own = scorer; own < {{ block.team }}u && thread < p.threads; own += {{ scorers }}u) {
    var sum = vec4(0.0);
{% call each("other", block.teams) %}sum += pieces[lane * {{ block.teams }}u + other][own];{% endcall %}
    finish(sequence, query, part, own * {{ quads }}u + {{ h }}u, peak, total, sum);
  }
{% endfor %}
}

{% if appends %}
{% for name, view in (("k", k), ("v", v)) %}
fn new_{{ name }}(sequence: Sequence, batch: u32, key_head: u32, key: u32, unit: u32) -> {{ view.unit }} {
  if key >= sequence.end { return {{ view.unit }}(); }
  return load_{{ name }}(row_of_{{ name }}(batch, key_head, sequence.first_token + key - sequence.past) + unit);
}
{% endfor %}
{% endif %}

{% include "attention_finish.wgsl" %}

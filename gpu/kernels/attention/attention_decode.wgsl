{# Planned by decode.py. `block` is a Block. #}
{% set tall = block.tall %}
{% set appends = past_k is defined %}
{% set keys_each = block.keys * block.key_team // workgroup_size %}
{% set value_teams = workgroup_size // block.value_team %}
{% set values_each = block.keys // value_teams %}
{% set operands = {
  "k": {"unit": k.unit, "team": block.key_team, "rows": keys_each, "turns": block.key_turns},
  "v": {"unit": v.unit, "team": block.value_team, "rows": values_each, "turns": 1},
} %}
// A workgroup takes {{ 4 * tall }} queries that share a head of keys through one part of those, {{ block.keys }} at a time, and keeps a
// running softmax. Teams of neighbours read each row of keys and values once, straight into registers.
{% if appends %}
// From there they also write it to the new cache.
{% endif %}
// A vector holds one number for each of four queries, unless it is a quad of channels.
var<workgroup> pieces: array<array<array<vec4<f32>, {{ block.key_team + 1 }}>, {{ block.keys }}>, {{ tall }}>;
var<workgroup> scores: array<array<array<f32, {{ block.keys + 4 }}>, 4>, {{ tall }}>;
// After the weights of the keys comes what the old sums shrink by.
var<workgroup> weights: array<array<array<f32, 4>, {{ block.keys + 1 }}>, {{ tall }}>;
var<workgroup> shared_keys: vec2<u32>;

{# The key of an invocation's n-th row in the block that begins at `first`. #}
{% macro key(name, first, n) %}
{{ first }} + {{ name }}_team + {{ n * workgroup_size // operands[name].team }}u
{%- endmacro %}
{# Loads NAMEn_t, the invocation's t-th quad of its n-th row. A branch between loads would make each wait for the one
   before, so past an edge the last row or quad is repeated. #}
{% macro fetch(name, first) %}
{% set source = "past_" ~ name if appends else name %}
{% for n in range(operands[name].rows) %}
{% for t in range(operands[name].turns) %}
    {{ name }}{{ n }}_{{ t }} = load_{{ source }}({{ name }}_start{{ t }} + min({{ key(name, first, n) }} + sequence.key_row, p.last_row) * p.{{ source }}_stride2);
{% endfor %}
{% endfor %}
{% endmacro %}
{# Replaces the rows after the past ones with the new ones, or with zeros, and writes all of them to the new cache. #}
{% macro append(name) %}
{% set operand = operands[name] %}
    if first + {{ block.keys }}u > sequence.past {
{% for n in range(operand.rows) %}
      {
        let key = {{ key(name, "first", n) }};
        let is_new = is_within(vec2(sequence.past, sequence.end), key);
        let row = row_of_{{ name }}(batch, key_head, select(0u, sequence.first_token + key - sequence.past, is_new));
{% for t in range(operand.turns) %}
        {{ name }}{{ n }}_{{ t }} = select(load_{{ name }}(row + {{ name }}_quad{{ t }}) * u32(is_new), {{ name }}{{ n }}_{{ t }}, key < sequence.past);
{% endfor %}
      }
{% endfor %}
    }
{% for t in range(operand.turns) %}
    if writes_cache & has_{{ name }}_quad{{ t }} {
      let start = row_of_present_{{ name }}(batch, key_head, 0u) + {{ name }}_quad{{ t }};
{% for n in range(operand.rows) %}
      if {{ key(name, "first", n) }} < keys.y { store_present_{{ name }}(start + ({{ key(name, "first", n) }}) * p.present_{{ name }}_stride2, {{ name }}{{ n }}_{{ t }}); }
{% endfor %}
    }
{% endfor %}
{% endmacro %}
fn run(thread: u32, local: u32) {
  var index = min(thread, p.threads - 1u) / WORKGROUP_SIZE;
  let first_row = index % p.row_tiles * {{ 4 * tall }}u;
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
  let own_keys = min(visited.x + vec2(part, part + 1u) * p.part_keys, vec2(visited.y));

{% for name, operand in operands.items() %}
  let {{ name }}_team = local / {{ operand.team }}u;
  let {{ name }}_member = local % {{ operand.team }}u;
{% for t in range(operand.turns) %}
  let has_{{ name }}_quad{{ t }} = {{ name }}_member + {{ t * operand.team }}u < p.{{ name }}_width / 4u;
  let {{ name }}_quad{{ t }} = min({{ name }}_member + {{ t * operand.team }}u, p.{{ name }}_width / 4u - 1u);
  let {{ name }}_start{{ t }} = row_of_{{ "past_" if appends }}{{ name }}(batch, key_head, 0u) + {{ name }}_quad{{ t }};
{% for n in range(operand.rows) %}
  var {{ name }}{{ n }}_{{ t }} = {{ operand.unit }}();
{% endfor %}
{% endfor %}
  if own_keys.x < own_keys.y {
{{ fetch(name, "own_keys.x") }}
  }
{% endfor %}
{% for i in range(tall) %}
{% for lane in range(4) %}
  let q_row{{ i }}_{{ lane }} = query_row(sequence, query_at(batch, key_head, first_row + {{ 4 * i + lane }}u));
{% endfor %}
{% for t in range(block.key_turns) %}
  let queries{{ i }}_{{ t }} = transpose(mat4x4(
{% for lane in range(4) %}
    numbers_of_q(load_q(q_row{{ i }}_{{ lane }} + k_quad{{ t }})),
{% endfor %}
  ));
{% endfor %}
{% endfor %}

  // For the softmax, an invocation stands for one key of the block and one query of each four.
  let own_key = local / 4u;
  let lane = local % 4u;
{% for i in range(tall) %}
  let query{{ i }} = query_at(batch, key_head, first_row + {{ 4 * i }}u + lane);
  var peak{{ i }} = NO_PEAK;
  var total{{ i }} = 0.0;
{% for lane in range(4) %}
  var sum{{ i }}_{{ lane }} = vec4(0.0);
{% endfor %}
{% endfor %}

  // Barriers need bounds that the compiler knows to be uniform.
  if local == 0u { shared_keys = own_keys; }
  let keys = workgroupUniformLoad(&shared_keys);
  for (var first = keys.x; first < keys.y; first += {{ block.keys }}u) {
    let next = first + {{ block.keys }}u;
{% if appends %}
{{ append("k") }}
{% endif %}
    // Each member of a team multiplies its own channels.
{% for i in range(tall) %}
{% for n in range(keys_each) %}
    pieces[{{ i }}][{{ key("k", "0u", n) }}][k_member] =
{% for t in range(block.key_turns) %}
      select(vec4(0.0), queries{{ i }}_{{ t }} * numbers_of_k(k{{ n }}_{{ t }}), {{ "has_k_quad%d" % t if loop.last else "true" }}){{ ";" if loop.last else " +" }}
{% endfor %}
{% endfor %}
{% endfor %}
    if next < keys.y {
{{ fetch("k", "next") }}
    }
    workgroupBarrier();

{% for i in range(tall) %}
    var product{{ i }} = 0.0;
{% for member in range(block.key_team) %}
    product{{ i }} += pieces[{{ i }}][own_key][{{ member }}][lane];
{% endfor %}
    let score{{ i }} = masked(product{{ i }} * p.scale, sequence, query{{ i }}, first + own_key);
    scores[{{ i }}][lane][own_key] = score{{ i }};
{% endfor %}
    workgroupBarrier();

    // The peak rises to this block's, what has been summed under the old one shrinks, and scores become weights.
{% for i in range(tall) %}
    var raised{{ i }} = peak{{ i }};
{% for other in range(block.keys) %}
    raised{{ i }} = max(raised{{ i }}, scores[{{ i }}][lane][{{ other }}]);
{% endfor %}
    let weight{{ i }} = weight_of(score{{ i }}, raised{{ i }});
    let own_shrink{{ i }} = weight_of(peak{{ i }}, raised{{ i }});
    peak{{ i }} = raised{{ i }};
    total{{ i }} = total{{ i }} * own_shrink{{ i }} + weight{{ i }};
    weights[{{ i }}][own_key][lane] = weight{{ i }};
    if own_key == 0u { weights[{{ i }}][{{ block.keys }}][lane] = own_shrink{{ i }}; }
{% endfor %}
    workgroupBarrier();

{% if appends %}
{{ append("v") }}
{% endif %}
    // Each team sums its own rows of values.
{% for i in range(tall) %}
{% for lane in range(4) %}
    sum{{ i }}_{{ lane }} *= weights[{{ i }}][{{ block.keys }}][{{ lane }}];
{% endfor %}
{% endfor %}
{% for n in range(values_each) %}
    {
      let numbers = numbers_of_v(select({{ v.unit }}(), v{{ n }}_0, is_within(window, {{ key("v", "first", n) }})));
{% for i in range(tall) %}
      let of_key{{ i }} = weights[{{ i }}][{{ key("v", "0u", n) }}];
{% for lane in range(4) %}
      sum{{ i }}_{{ lane }} = fma(vec4(of_key{{ i }}[{{ lane }}]), numbers, sum{{ i }}_{{ lane }});
{% endfor %}
{% endfor %}
    }
{% endfor %}
    if next < keys.y {
{{ fetch("v", "next") }}
    }
  }

  // The totals of the keys and the sums of the teams are added up. The sums take the place of the pieces.
{% for i in range(tall) %}
  scores[{{ i }}][lane][own_key] = total{{ i }};
{% for lane in range(4) %}
  pieces[{{ i }}][local / {{ block.key_team }}u + {{ lane * workgroup_size // block.key_team }}u][k_member] = sum{{ i }}_{{ lane }};
{% endfor %}
{% endfor %}
  workgroupBarrier();
  if thread >= p.threads { return; }
{% for i in range(tall) %}
  total{{ i }} = 0.0;
{% for other in range(block.keys) %}
  total{{ i }} += scores[{{ i }}][lane][{{ other }}];
{% endfor %}
  for (var quad = own_key; quad < p.value_quads; quad += {{ block.keys }}u) {
    var sum = vec4(0.0);
{% for team in range(value_teams) %}
    sum += pieces[{{ i }}][(lane * WORKGROUP_SIZE + quad) / {{ block.key_team }}u + {{ team * block.value_team // block.key_team }}u][quad % {{ block.key_team }}u];
{% endfor %}
    finish(sequence, query{{ i }}, part, quad, peak{{ i }}, total{{ i }}, sum);
  }
{% endfor %}
}

{% include "attention_finish.wgsl" %}

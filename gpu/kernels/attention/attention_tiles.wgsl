{# Planned by tiles.py. `tile` is a Tile, and `sides` are the _Sides of the queries and the keys. #}
{% from "loops.wgsl" import each with context %}
{% set row_quads = tile.rows // 4 %}
{% set right_quads = [tile.keys, tile.channels] | max // 4 %}
{% set value_line = workgroup_size // depth %}
{% set value_loads = tile.channels // 4 // value_line %}
{% set units = {"q": q.unit, "k": k.unit} %}
// A workgroup takes a tile of queries through their keys, a block at a time, and keeps a running softmax.
// A block is two matrix products, queries by keys and weights by values, whose factors pass through `left` and `right`
// {{ depth }} terms at a time. Meanwhile the next terms are on their way into registers.
// A quad is four queries, keys or channels at one term. The scores and the weights stay in registers.
// A spare quad after every two terms spreads a column of stores over the banks. The arrays are nested because each
// index gets clamped: that of a quad is then the same for all terms, and is clamped once.
struct LeftPair { terms: array<array<vec4<f32>, {{ row_quads }}>, 2>, spare: vec4<f32> }
struct RightPair { terms: array<array<vec4<f32>, {{ right_quads }}>, 2>, spare: vec4<f32> }
var<workgroup> left: array<LeftPair, {{ depth // 2 }}>;
var<workgroup> right: array<RightPair, {{ depth // 2 }}>;
var<workgroup> shared_window: vec2<u32>;
{# A quad of a term, which is counted from the pair that the expression `first_pair` gives. #}
{% macro at(memory, term, quad, first_pair="") %}
{{ memory }}[{{ first_pair ~ " + " if first_pair }}{{ term // 2 }}u].terms[{{ term % 2 }}][{{ quad }}]
{%- endmacro %}

{# Loads the channels from `first_channel` on, of the queries and of the keys from `first_key` on. Each invocation takes
   patches of four rows, which it will store transposed. Past the edge it repeats the last row. #}
{% macro fetch_factors(first_key, first_channel) %}
{% for side in sides %}
{% set name = side.name %}
    {
      let unit = {{ first_channel }} / {{ side.lanes }}u + {{ name }}_unit;
{% for n in range(side.patches) %}
{% for lane in range(4) %}
{% if name == "q" %}
{% set row %}q_row{{ n }}_{{ lane }}{% endset %}
{% else %}
{% set row %}k_rows + min({{ first_key }} + 4u * k_quad + {{ 4 * n * side.quad_step + lane }}u, end_key - 1u) * p.k_stride2{% endset %}
{% endif %}
{% if has_ragged_width %}
      {{ name }}_next{{ n }}_{{ lane }} = load_{{ name }}({{ row }} + min(unit, p.q_width / {{ side.lanes }}u - 1u));
{% else %}
      {{ name }}_next{{ n }}_{{ lane }} = load_{{ name }}({{ row }} + unit);
{% endif %}
{% endfor %}
{% endfor %}
    }
{% endfor %}
{% endmacro %}
{% macro fetch_values(first_key) %}
    {
      let row = v_rows + min({{ first_key }} + v_term, end_key - 1u) * p.v_stride2;
{% for n in range(value_loads) %}
      v_next{{ n }} = load_v(row + min(first_quad + v_quad + {{ n * value_line }}u, p.value_quads - 1u));
{% endfor %}
    }
{% endmacro %}
{# Adds the product of `left` and `right` to the variables NAMEc: four queries each, at column c. #}
{% macro multiply(name, wide) %}
    workgroupBarrier();
{% call each("term", depth) %}

      let a = left[term / 2u].terms[term % 2u][down];
{% for j in range(wide) %}
      let b{{ j }} = right[term / 2u].terms[term % 2u][across{{ j }}];
{% endfor %}
{% for c in range(4 * wide) %}
      {{ name }}{{ c }} = fma(a, vec4(b{{ c // 4 }}[{{ c % 4 }}]), {{ name }}{{ c }});
{% endfor %}
{% endcall %}
    workgroupBarrier();
{% endmacro %}
{# Combines the variable `name` of the invocations that share their queries, and leaves the result in each. #}
{% macro share(name, start) %}
    left[across / 2u].terms[across % 2u][down] = {{ name }};
    workgroupBarrier();
{% set combined = caller(name, "left[other / 2u].terms[other % 2u][down]") %}
    {{ name }} = {{ start }};
{% call each("other", tile.across) %}{{ name }} = {{ combined }};{% endcall %}
    workgroupBarrier();
{% endmacro %}
fn run(thread: u32, local: u32) {
  // The last queries come first, since under a causal mask they take the longest.
  var index = min(thread, p.threads - 1u) / WORKGROUP_SIZE;
  let first_quad = index % p.slices * {{ tile.channels // 4 }}u;
  index /= p.slices;
  let part = index % p.parts;
  index /= p.parts;
  let key_head = index % p.key_heads;
  index /= p.key_heads;
  let batch = index % p.batch;
  let first_row = (p.row_tiles - 1u - index / p.batch) * {{ tile.rows }}u;
  let sequence = sequence_at(batch);
  let first_token = first_row / p.group;
  let last_token = (first_row + {{ tile.rows - 1 }}u) / p.group;

  // Only the keys that some query sees are visited. Barriers need bounds that the compiler knows to be uniform.
  if local == 0u {
    let seen = window_of_tokens(sequence, first_token, last_token);
    shared_window = min(seen.x + vec2(part, part + 1u) * p.part_keys, vec2(seen.y));
  }
  let window = workgroupUniformLoad(&shared_window);
  let end_key = window.y;
  let seen_by_all = vec2(window_of(sequence, last_token).x, min(window_of(sequence, first_token).y, end_key));

  // What this invocation loads.
{% for side in sides %}
{% set name = side.name %}
  let {{ name }}_unit = local % {{ side.line }}u;
  let {{ name }}_quad = local / {{ side.line }}u;
{% for n in range(side.patches) %}
{% for lane in range(4) %}
  var {{ name }}_next{{ n }}_{{ lane }} = {{ units[name] }}();
{% if name == "q" %}
  let q_row{{ n }}_{{ lane }} = query_row(sequence, query_at(batch, key_head, first_row + 4u * q_quad + {{ 4 * n * side.quad_step + lane }}u));
{% endif %}
{% endfor %}
{% endfor %}
{% endfor %}
  let k_rows = row_of_k(batch, key_head, sequence.key_row);
  let v_rows = row_of_v(batch, key_head, sequence.key_row);
  let v_term = local / {{ value_line }}u;
  let v_quad = local % {{ value_line }}u;
{% for n in range(value_loads) %}
  var v_next{{ n }} = {{ v.unit }}();
{% endfor %}

  // What it sums. Neighbours share either factor in pairs, which halves the time of reading quads on NVIDIA's GPUs.
  let down = local / {{ 2 * tile.across }}u * 2u + local % 2u;
  let across = local / 2u % {{ tile.across }}u;
{% for j in range([tile.long, tile.wide] | max) %}
  let across{{ j }} = across + {{ j * tile.across }}u;
{% endfor %}
  var peak = vec4(NO_PEAK);
  var total = vec4(0.0);
{% for c in range(4 * tile.wide) %}
  var sum{{ c }} = vec4(0.0);
{% endfor %}

  if window.x < end_key {
{{ fetch_factors("window.x", "0u") }}
{{ fetch_values("window.x") }}
  }
  for (var block = window.x; block < end_key; block += {{ tile.keys }}u) {
{% for c in range(4 * tile.long) %}
    var score{{ c }} = vec4(0.0);
{% endfor %}
    for (var channel = 0u; channel < p.q_width; channel += {{ depth }}u) {
{% for side in sides %}
{% set name = side.name %}
{% set memory = "left" if name == "q" else "right" %}
{% for n in range(side.patches) %}
      {{ "if %s_quad < %du " % (name, side.quads) if side.quads < side.quad_step }}{
{% for lane in range(4) %}
{% if has_ragged_width %}
        let row{{ lane }} = numbers_of_{{ name }}(select({{ units[name] }}(), {{ name }}_next{{ n }}_{{ lane }}, channel + {{ name }}_unit * {{ side.lanes }}u < p.q_width));
{% else %}
        let row{{ lane }} = numbers_of_{{ name }}({{ name }}_next{{ n }}_{{ lane }});
{% endif %}
{% endfor %}
{% for c in range(side.lanes) %}
        {{ at(memory, c, "%s_quad + %du" % (name, n * side.quad_step), "%s_unit * %du" % (name, side.lanes // 2)) }} = vec4(row0[{{ c }}], row1[{{ c }}], row2[{{ c }}], row3[{{ c }}]);
{% endfor %}
      }
{% endfor %}
{% endfor %}
      let is_last = channel + {{ depth }}u >= p.q_width;
      let next_block = select(block, block + {{ tile.keys }}u, is_last);
      let next_channel = select(channel + {{ depth }}u, 0u, is_last);
      // The branch also keeps the compiler from putting the loads off until the product is nearly done.
      if next_block < end_key {
{{ fetch_factors("next_block", "next_channel") }}
      }
{{ multiply("score", tile.long) }}
    }

{% for c in range(4 * tile.long) %}
    score{{ c }} *= p.scale;
{% endfor %}
    if {{ "true" if masks_every_block else "block < seen_by_all.x || block + %du > seen_by_all.y" % tile.keys }} {
{% for lane in range(4) %}
      {
        let query = query_at(batch, key_head, first_row + 4u * down + {{ lane }}u);
{% for c in range(4 * tile.long) %}
        score{{ c }}[{{ lane }}] = masked(score{{ c }}[{{ lane }}], sequence, query, block + 4u * across{{ c // 4 }} + {{ c % 4 }}u);
{% endfor %}
      }
{% endfor %}
    }

    // The peak rises to this block's, what has been summed under the old one shrinks, and scores become weights.
    var raised = peak;
{% for c in range(4 * tile.long) %}
    raised = max(raised, score{{ c }});
{% endfor %}
{% call(own, other) share("raised", "peak") %}max({{ own }}, {{ other }}){% endcall %}
    let shrink = weights_of(peak, raised);
    peak = raised;
    total *= shrink;
{% for c in range(4 * tile.wide) %}
    sum{{ c }} *= shrink;
{% endfor %}
{% for c in range(4 * tile.long) %}
    let weight{{ c }} = weights_of(score{{ c }}, peak);
    total += weight{{ c }};
{% endfor %}

    for (var key = block; key < min(block + {{ tile.keys }}u, end_key); key += {{ depth }}u) {
{% for j in range(tile.long) %}
      if across{{ j }} / {{ depth // 4 }}u == (key - block) / {{ depth }}u {
{% for c in range(4) %}
        {{ at("left", c, "down", "across %% %du * 2u" % (depth // 4)) }} = weight{{ 4 * j + c }};
{% endfor %}
      }
{% endfor %}
{% for n in range(value_loads) %}
      right[v_term / 2u].terms[v_term % 2u][v_quad + {{ n * value_line }}u] =
        numbers_of_v(select({{ v.unit }}(), v_next{{ n }}, key + v_term < end_key));
{% endfor %}
      if key + {{ depth }}u < end_key {
{{ fetch_values("key + %du" % depth) }}
      }
{{ multiply("sum", tile.wide) }}
    }
  }

{% call(own, other) share("total", "vec4(0.0)") %}{{ own }} + {{ other }}{% endcall %}
  if thread >= p.threads { return; }
{% for lane in range(4) %}
  {
    let query = query_at(batch, key_head, first_row + 4u * down + {{ lane }}u);
{% for j in range(tile.wide) %}
    finish(sequence, query, part, first_quad + across{{ j }}, peak[{{ lane }}], total[{{ lane }}], vec4(
      {%+ for c in range(4 * j, 4 * j + 4) %}sum{{ c }}[{{ lane }}], {% endfor +%}
    ));
{% endfor %}
  }
{% endfor %}
}

{% include "attention_finish.wgsl" %}

{# The statements that quantised_product.wgsl and int8_product.wgsl share. team_totals.wgsl has their functions. #}
{% set team, teams, merged_rows = tile.team, tile.teams, tile.merged_rows %}

{# Finds the rows and the four columns that this invocation works on, and starts their sums.
   The members of a team lie `apart` from each other, with those of other teams between them. #}
{% macro place_team(apart) %}
  let index = thread / WORKGROUP_SIZE;
  let first_row = index % p.row_tiles * {{ tile.rows }}u;
  let first_column = index / p.row_tiles * {{ 4 * teams }}u;
  let member = local / {{ apart }}u % {{ team }}u;
  let own_team = local / {{ apart * team }}u * {{ apart }}u + local % {{ apart }}u;
  // Past the edge the last column is repeated, and its sums are not stored.
  let columns = min(first_column + 4u * own_team + vec4(0u, 1u, 2u, 3u), vec4(p.columns - 1u));
{% for row in range(tile.rows) %}
  var sum{{ row }} = vec4(0.0);
{% endfor %}
{% endmacro %}

{% macro unit_at(turn) %}
min(({{ turn }}) * {{ team }}u + member, p.units - 1u)
{%- endmacro %}

{# An array with a turn's unit of levels for each column. #}
{% macro units_of_levels(turn) %}
array({% for c in "xyzw" %}load_levels(columns.{{ c }} * p.units + {{ unit_at(turn) }}), {% endfor %})
{%- endmacro %}

{# Declares the scales and the zero points of this turn's units. #}
{% macro declare_scales() %}
    let block = block_of({{ unit_at("turn") }} * {{ tile.terms }}u);
    let scales = vec4(scale_of(columns.x, block), scale_of(columns.y, block), scale_of(columns.z, block), scale_of(columns.w, block));
    let zeros = vec4(zero_of(columns.x, block), zero_of(columns.y, block), zero_of(columns.z, block), zero_of(columns.w, block));
{% endmacro %}

{% macro finish_sums() %}
  // The members' sums meet in workgroup memory, {{ merged_rows }} rows at a time.
{% for first in range(0, tile.rows, merged_rows) %}
{% if not loop.first %}
  workgroupBarrier();
{% endif %}
{% for row in range(merged_rows) %}
  partial[member][{{ row * teams }}u + own_team] = sum{{ first + row }};
{% endfor %}
  workgroupBarrier();
  if local < {{ merged_rows * teams }}u {
    finish(first_row + {{ first }}u + local / {{ teams }}u, first_column + local % {{ teams }}u * 4u, total(local));
  }
{% endfor %}
{% endmacro %}

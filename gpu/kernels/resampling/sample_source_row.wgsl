{# Part of sample.wgsl. #}
{% set window_width = x.lanes if is_vector else columns.span %}
{# The n-th of the mixed elements, as one of the block's lanes sees them. #}
{% macro mixed(n, lane) %}
mixed{{ n * window_width + lane if is_vector else n }}
{%- endmacro %}
// The block's columns of the source row at `start`, resampled over planes and columns.
fn source_row(start: u32{% if fills %}, is_outside: bool{% endif %}) -> Lanes {
  // Load each window of columns from each plane. The elements are named x{plane}_{window}_{position}.
{% for plane in range(planes.loads) %}
{% set within = plane % planes.span %}
  let plane_start{{ plane }} = start + {{ entry("plane", plane // planes.span) }}{% if within %} + {{ within }}u * p.plane_stride{% endif %};
{% for window in range(columns.windows) %}
{% set at %}at{{ plane }}_{{ window }}{% endset %}
{% set element %}x{{ plane }}_{{ window }}_{% endset %}
  let {{ at }} = plane_start{{ plane }} + {{ entry("column", window) }};
{% if is_vector %}
  let {{ at }}_unit = load_x({{ at }} / {{ x.lanes }}u);
{% for position in range(window_width) %}
  let {{ element }}{{ position }} = lane_x({{ at }}_unit, {{ position }}u);
{% endfor %}
{% else %}
{{ load_neighbours(x, at, window_width, element) }}
{%- endif %}
{% endfor %}
{% endfor %}

  // Mix the planes.
{% for n in range(columns.windows * window_width) %}
{% set window, position = n // window_width, n % window_width %}
{% if fills %}
  let mixed{{ n }} = select(x0_{{ window }}_{{ position }}, p.fill{{ n % 2 }}, is_outside || {{ is_outside("column", window) }});
{% elif only_copies %}
  let mixed{{ n }} = x0_{{ window }}_{{ position }};
{% elif planes.taps == 1 %}
  let mixed{{ n }} = widen(x0_{{ window }}_{{ position }});
{% else %}
  var mixed{{ n }} = Value();
{% for tap in range(planes.taps) %}
  mixed{{ n }} = add_element(mixed{{ n }}, {{ weight("plane", 0, tap) }}, widen(x{{ tap }}_{{ window }}_{{ position }}));  // Plane tap {{ tap }}
{% endfor %}
{% endif %}
{% endfor %}

  // Mix the columns.
{% for lane in range(y.lanes) %}
{# The lanes of a vector are all the same output of the group. #}
{% set output = 0 if is_vector else lane %}
{% set first = columns.firsts[output] %}
{% if columns.taps == 1 %}
  let lane{{ lane }} = {{ mixed(first, lane) }};
{% elif planes.taps == 1 %}
  var lane{{ lane }} = Value();
{% for tap in range(columns.taps) %}
  lane{{ lane }} = add_element(lane{{ lane }}, {{ weight("column", output, tap) }}, {{ mixed(first + tap, lane) }});  // Column tap {{ tap }}
{% endfor %}
{% else %}
  var sum{{ lane }} = Sum();
{% for tap in range(columns.taps) %}
  sum{{ lane }} = add_tap(sum{{ lane }}, {{ weight("column", output, tap) }}, {{ mixed(first + tap, lane) }});  // Column tap {{ tap }}
{% endfor %}
  let lane{{ lane }} = settle(sum{{ lane }});
{% endif %}
{% endfor %}
  return Lanes(
{% for lane in range(y.lanes) %}
    lane{{ lane }},
{% endfor %}
  );
}


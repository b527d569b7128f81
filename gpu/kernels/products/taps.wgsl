{# Macros for the kernels that read a convolution's windows, four at a time, through the table `taps`. #}

{# Statements that find where the four windows in `columns` lie along each padded axis. #}
{% macro place_windows(columns) %}
{% for axis in range(padded_axes) %}
  let at{{ axis }} = vec4(
{% for lane in range(4) %}
    columns_at{{ axis }}({{ columns }}[{{ lane }}]),
{% endfor %}
  );
{% endfor %}
{% endmacro %}

{# Statements that look up term `k`. `tap0.x` is then its offset in b, and `inside` says which windows have it there.
   A tap's entry is its offset, and then its position on each padded axis. #}
{% macro look_up_tap() %}
{% set entry_vectors = padded_axes // 4 + 1 %}
{% for vector in range(entry_vectors) %}
      let tap{{ vector }} = load_taps(min(k, p.inner - 1u) * {{ entry_vectors }}u + {{ vector }}u);
{% endfor %}
      let inside = vec4(k < p.inner)
{% for axis in range(padded_axes) %}
        & (at{{ axis }} + tap{{ (axis + 1) // 4 }}[{{ (axis + 1) % 4 }}] < vec4(p.padded{{ axis }}))
{% endfor %}
      ;
{% endmacro %}

{% from "lanes.wgsl" import store_numbers %}
// Each invocation restores {{ run }} neighbouring outputs, which lie in one block.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let slot = thread * {{ run }}u / p.inner;
  let choice = choice_of(slot % p.count);
  let is_in_range = choice < p.choices;
  let i = select(0u, (slot / p.count * p.choices + choice) * p.inner + thread * {{ run }}u % p.inner, is_in_range);

  // The block's place along each axis leads to its scale and its zero point.
  var rest = i;
  var at = vec2(0u);
{% for axis in range(rank) | reverse %}
{% set place = "rest %% p.lengths%d" % axis if axis else "rest" %}
  at += {{ place }}{{ " / p.block" if axis == quantize_axis }} * vec2(p.scale_strides{{ axis }}, {{ "p.zero_strides%d" % axis if zeros is defined else "0u" }});
{% if axis %}
  rest /= p.lengths{{ axis }};
{% endif %}
{% endfor %}
  let scale = get_scales(at.x);
  let zero = {{ "f32(get_zeros(at.y))" if zeros is defined else "%d.0" % default_zero }};

{% if levels.lanes > 1 %}
  let unit = load_levels(i / {{ run }}u);
{% endif %}
  let restored = array(
{% for k in range(run) %}
{% set level = "decode_levels(lane_levels(unit, %du))" % k if levels.lanes > 1 else "get_levels(i + %du)" % k %}
    select(0.0, (f32({{ level }}) - zero) * scale, is_in_range),
{% endfor %}
  );
{% for part in range(run // y.lanes) %}
  {{ store_numbers(y, "thread * %du + %du" % (run // y.lanes, part), "restored[%d + %%d]" % (part * y.lanes)) }}
{% endfor %}
}

// The index, counted from the front. One that is out of range gives p.choices or more.
fn choice_of(i: u32) -> u32 {
{% if indices.dtype == "int64" %}
  let words = bits_indices(i);
  let index = bitcast<i32>(words.x);
  if bitcast<i32>(words.y) != (index >> 31u) { return p.choices; }
{% else %}
  let index = get_indices(i);
{% endif %}
  return bitcast<u32>(index) + select(0u, p.choices, index < 0);
}

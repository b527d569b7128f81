{# Appended to every kernel, which defines `fn run(thread: u32, local: u32)`. For a view named x:
     load_x(i), store_x(i, unit)    the i-th unit of `lanes` elements, as words
     bits_x(i), put_x(i, bits)      the i-th element's bits
     get_x(i), set_x(i, number)     the i-th element as f32, i32 or u32
     lane_x(unit, k)                the bits of a unit's k-th element
     decode_x(bits), encode_x(number)
     pack_x(pair, ...)              a unit of float16, from pairs of f32
     raise_x(i, word)               an atomic maximum #}
{% from "small_floats.wgsl" import decode_small_float, encode_small_float %}
const WORKGROUP_SIZE = {{ workgroup_size }}u;

struct Uniforms {
{% for name, type in uniforms %}
  {{ name }}: {{ type }},
{% endfor %}
}
@group(0) @binding(0) var<uniform> p: Uniforms;

// Workgroups beyond the limit of one dimension go on in a second.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
  run((group.y * p.groups_per_row + group.x) * WORKGROUP_SIZE + local, local);
}

{% if views | selectattr("writes") | selectattr("dtype", "eq", "float16") | list %}
// pack2x16float is undefined beyond float16's range. SwiftShader gives NaN there, and spoils the other half too.
fn pack_halves(pair: vec2<f32>) -> u32 {
  const LARGEST_HALF_BITS = 0x477fe000u;  // 65504
  const OVERFLOW_BITS = 0x477ff000u;  // 65520, the least number that rounds to infinity
  const INFINITE_BITS = 0x7f800000u;
  if all(abs(pair) <= vec2(65504.0)) { return pack2x16float(pair); }
  let size = bitcast<vec2<u32>>(pair) & vec2(0x7fffffffu);
  let clamped = (bitcast<vec2<u32>>(pair) ^ size) | min(size, vec2(LARGEST_HALF_BITS));
  // Adding 1 to the bits of the largest float16 gives infinity, and adding 0x201 gives NaN.
  let beyond = select(vec2<u32>(size >= vec2(OVERFLOW_BITS)), vec2(0x201u), size > vec2(INFINITE_BITS));
  return pack2x16float(bitcast<vec2<f32>>(clamped)) + (beyond.x | (beyond.y << 16u));
}

{% endif %}
{# Writes the caller's statement for unit i, in whichever page holds it. The caller gets the unit as `at`. #}
{% macro in_its_page(view) %}
{% set per_page = 8 * view.page_bytes // (view.per_unit * view.width) %}
{% if view.pages == 1 %}
  {{ caller("%s_0[i]" % view.name) }}
{%- else %}
  switch i / {{ per_page }}u {
{% for page in range(view.pages) %}
{% set at %}{{ view.name }}_{{ page }}[i % {{ per_page }}u]{% endset %}
{% if loop.last %}
    default: { {{ caller(at) }} }
{% else %}
    case {{ page }}u: { {{ caller(at) }} }
{% endif %}
{% endfor %}
  }
{%- endif %}
{% endmacro %}
{% for view in views %}
{% set name = view.name %}
{% set width = view.width %}
{% set mask = "0x%xu" % (2 ** width - 1) %}
{% set is_atomic = view.mode == "atomic" %}
{% set access = "read_write" if view.writes else "read" %}
{% set stored = "atomic<u32>" if is_atomic else view.unit %}
{% set first_binding = 1 + views[:loop.index0] | sum(attribute="pages") %}

// {{ name }}: {{ view.dtype }}
{% for page in range(view.pages) %}
@group(0) @binding({{ first_binding + page }}) var<storage, {{ access }}> {{ name }}_{{ page }}: array<{{ stored }}>;
{% endfor %}
{% if is_atomic %}
fn load_{{ name }}(i: u32) -> u32 {
{% call(at) in_its_page(view) %}return atomicLoad(&{{ at }});{% endcall +%}
}
fn store_{{ name }}(i: u32, unit: u32) {
{% call(at) in_its_page(view) %}atomicStore(&{{ at }}, unit);{% endcall +%}
}
{% if width < 32 %}
// Other invocations may be writing the rest of the word.
fn merge_{{ name }}(i: u32, word: u32, mask: u32) {
{% call(at) in_its_page(view) %}atomicAnd(&{{ at }}, ~mask); atomicOr(&{{ at }}, word & mask);{% endcall +%}
}
{% else %}
fn raise_{{ name }}(i: u32, word: u32) {
{% call(at) in_its_page(view) %}atomicMax(&{{ at }}, word);{% endcall +%}
}
{% endif %}
{% else %}
fn load_{{ name }}(i: u32) -> {{ view.unit }} {
{% call(at) in_its_page(view) %}return {{ at }};{% endcall +%}
}
{% if view.writes %}
fn store_{{ name }}(i: u32, unit: {{ view.unit }}) {
{% call(at) in_its_page(view) %}{{ at }} = unit;{% endcall +%}
}
{% endif %}
{% endif %}
{% if width < 64 and view.unit != "f16" %}
{% set word = "unit" if view.words == 1 else "unit[k / %du]" % view.per_word %}
fn lane_{{ name }}(unit: {{ view.unit }}, k: u32) -> u32 {
{% if width == 32 %}
  return {{ word }};
{% else %}
  return ({{ word }} >> (k % {{ view.per_word }}u * {{ width }}u)) & {{ mask }};
{% endif %}
}
{% endif %}
fn decode_{{ name }}(bits: {{ view.bits }}) -> {{ view.number }} {
{% if view.dtype == "float16" %}
  return unpack2x16float(bits).x;
{% elif view.dtype == "bfloat16" %}
  return bitcast<f32>(bits << 16u);
{% elif view.small_float %}
{{ decode_small_float(view) -}}
{% elif view.number == "i32" and width < 32 %}
  return bitcast<i32>(bits << {{ 32 - width }}u) >> {{ 32 - width }}u;
{% else %}
  return bitcast<{{ view.number }}>(bits);
{% endif %}
}
{% if view.writes and view.dtype == "float16" and view.lanes > 1 %}
{% set pairs = range(view.words) %}
// While all of its numbers are in range, a unit takes only one branch.
fn pack_{{ name }}({% for n in pairs %}pair{{ n }}: vec2<f32>, {% endfor %}) -> {{ view.unit }} {
  if all({% for n in pairs %}{{ " & " if n }}(abs(pair{{ n }}) <= vec2(65504.0)){% endfor %}) {
    return {{ view.unit }}({% for n in pairs %}pack2x16float(pair{{ n }}), {% endfor %});
  }
  return {{ view.unit }}({% for n in pairs %}pack_halves(pair{{ n }}), {% endfor %});
}
{% endif %}
{% if view.writes %}
fn encode_{{ name }}(number: {{ view.number }}) -> {{ view.bits }} {
{% if view.dtype == "float16" %}
  return pack_halves(vec2(number, 0.0));
{% elif view.dtype == "bfloat16" %}
  let bits = bitcast<u32>(number);
  let nearest_even = (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;
  let is_not_a_number = (bits & 0x7fffffffu) > 0x7f800000u;
  return select(nearest_even, 0x7fc0u, is_not_a_number);
{% elif view.small_float %}
{{ encode_small_float(view) -}}
{% elif width < 32 %}
  return bitcast<u32>(number) & {{ mask }};
{% else %}
  return bitcast<{{ view.bits }}>(number);
{% endif %}
}
{% endif %}
{% if view.lanes == 1 and view.unit != "f16" %}
fn bits_{{ name }}(i: u32) -> {{ view.bits }} {
{% if width >= 32 %}
  return load_{{ name }}(i);
{% else %}
  return lane_{{ name }}(load_{{ name }}(i / {{ view.per_word }}u), i);
{% endif %}
}
fn get_{{ name }}(i: u32) -> {{ view.number }} { return decode_{{ name }}(bits_{{ name }}(i)); }
{% if view.writes %}
fn put_{{ name }}(i: u32, bits: {{ view.bits }}) {
{% if width >= 32 %}
  store_{{ name }}(i, bits);
{% else %}
  let shift = i % {{ view.per_word }}u * {{ width }}u;
  merge_{{ name }}(i / {{ view.per_word }}u, bits << shift, {{ mask }} << shift);
{% endif %}
}
fn set_{{ name }}(i: u32, number: {{ view.number }}) { put_{{ name }}(i, encode_{{ name }}(number)); }
{% endif %}
{% endif %}
{% endfor %}

{# Appended to every kernel, which defines `fn run(thread: u32, local: u32)`. For a view named x:
     load_x(i), store_x(i, unit)    the i-th unit of `lanes` elements, as words
     bits_x(i), put_x(i, bits)      the i-th element's bits
     get_x(i), set_x(i, number)     the i-th element as f32, i32 or u32
     lane_x(unit, k)                the bits of a unit's k-th element
     decode_x(bits), encode_x(number) #}
const WORKGROUP_SIZE = {{ workgroup_size }}u;

struct Uniforms {
{% for name, type in uniforms %}
  {{ name }}: {{ type }},
{% endfor %}
}
@group(0) @binding(0) var<uniform> p: Uniforms;

// A second dimension holds the workgroups that exceed the limit of one.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
  run((group.y * p.groups_per_row + group.x) * WORKGROUP_SIZE + local, local);
}

{% if views | selectattr("writes") | selectattr("dtype", "eq", "float16") | list %}
// pack2x16float is undefined beyond float16's range. SwiftShader gives NaN there, and spoils the other half too.
fn pack_halves(pair: vec2<f32>) -> u32 {
  if all(abs(pair) <= vec2(65504.0)) { return pack2x16float(pair); }
  let size = bitcast<vec2<u32>>(pair) & vec2(0x7fffffffu);
  let clamped = (bitcast<vec2<u32>>(pair) ^ size) | min(size, vec2(0x477fe000u));
  // From the largest float16, 1 more is infinity and 0x201 more is NaN.
  let beyond = select(vec2<u32>(size >= vec2(0x477ff000u)), vec2(0x201u), size > vec2(0x7f800000u));
  return pack2x16float(bitcast<vec2<f32>>(clamped)) + (beyond.x | (beyond.y << 16u));
}

{% endif %}
{# Runs the caller's statement on unit i, in whichever page holds it. #}
{% macro paged(v) %}
{% set per_page = v.page_bytes // (v.per_unit * v.itemsize) %}
{% if v.pages == 1 %}
  {{ caller(v.name ~ "_0[i]") }}
{%- else %}
  switch i / {{ per_page }}u {
{% for page in range(v.pages) %}
    {{ "default" if loop.last else "case %du" % page }}: { {{ caller("%s_%d[i %% %du]" % (v.name, page, per_page)) }} }
{% endfor %}
  }
{%- endif %}
{% endmacro %}
{% set slot = namespace(next=1) %}
{% for v in views %}
{% set n = v.name %}
{% set width = 8 * v.itemsize %}
{% set mask = "0x%xu" % (2 ** [width, 32] | min - 1) %}

// {{ n }}: {{ v.dtype }}
{% for page in range(v.pages) %}
@group(0) @binding({{ slot.next }}) var<storage, {{ "read_write" if v.writes else "read" }}> {{ n }}_{{ page }}: array<{{ "atomic<u32>" if v.mode == "atomic" else v.unit }}>;
{% set slot.next = slot.next + 1 %}
{% endfor %}
fn load_{{ n }}(i: u32) -> {{ v.unit }} {
{% call(at) paged(v) %}return {{ "atomicLoad(&%s)" % at if v.mode == "atomic" else at }};{% endcall +%}
}
{% if v.writes %}
fn store_{{ n }}(i: u32, unit: {{ v.unit }}) {
{% call(at) paged(v) %}{{ "atomicStore(&%s, unit)" % at if v.mode == "atomic" else at ~ " = unit" }};{% endcall +%}
}
{% endif %}
{% if v.mode == "atomic" and v.itemsize < 4 %}
// Other invocations may be writing the rest of the word.
fn merge_{{ n }}(i: u32, word: u32, mask: u32) {
{% call(at) paged(v) %}atomicAnd(&{{ at }}, ~mask); atomicOr(&{{ at }}, word & mask);{% endcall +%}
}
{% elif v.mode == "atomic" %}
fn raise_{{ n }}(i: u32, word: u32) {
{% call(at) paged(v) %}atomicMax(&{{ at }}, word);{% endcall +%}
}
{% endif %}
{% if v.itemsize < 8 and v.unit != "f16" %}
fn lane_{{ n }}(unit: {{ v.unit }}, k: u32) -> u32 {
{% set word = "unit" if v.words == 1 else "unit[k / %du]" % v.per_word %}
  return {{ word if v.itemsize == 4 else "(%s >> (k %% %du * %du)) & %s" % (word, v.per_word, width, mask) }};
}
{% endif %}
fn decode_{{ n }}(bits: {{ v.bits }}) -> {{ v.number }} {
{% if v.dtype == "float16" %}
  return unpack2x16float(bits).x;
{% elif v.dtype == "bfloat16" %}
  return bitcast<f32>(bits << 16u);
{% elif v.number == "i32" and width < 32 %}
  return bitcast<i32>(bits << {{ 32 - width }}u) >> {{ 32 - width }}u;
{% else %}
  return bitcast<{{ v.number }}>(bits);
{% endif %}
}
{% if v.writes %}
fn encode_{{ n }}(number: {{ v.number }}) -> {{ v.bits }} {
{% if v.dtype == "float16" %}
  return pack_halves(vec2(number, 0.0));
{% elif v.dtype == "bfloat16" %}
  let bits = bitcast<u32>(number);
  let nearest_even = (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;
  return select(nearest_even, 0x7fc0u, (bits & 0x7fffffffu) > 0x7f800000u);
{% else %}
  return bitcast<{{ v.bits }}>(number){{ " & " ~ mask if width < 32 }};
{% endif %}
}
{% endif %}
{% if v.lanes == 1 and v.unit != "f16" %}
fn bits_{{ n }}(i: u32) -> {{ v.bits }} {
  return {{ "load_%s(i)" % n if width >= 32 else "lane_%s(load_%s(i / %du), i)" % (n, n, v.per_word) }};
}
fn get_{{ n }}(i: u32) -> {{ v.number }} { return decode_{{ n }}(bits_{{ n }}(i)); }
{% if v.writes %}
fn put_{{ n }}(i: u32, bits: {{ v.bits }}) {
{% if width >= 32 %}
  store_{{ n }}(i, bits);
{% else %}
  let shift = i % {{ v.per_word }}u * {{ width }}u;
  merge_{{ n }}(i / {{ v.per_word }}u, bits << shift, {{ mask }} << shift);
{% endif %}
}
fn set_{{ n }}(i: u32, number: {{ v.number }}) { put_{{ n }}(i, encode_{{ n }}(number)); }
{% endif %}
{% endif %}
{% endfor %}

// Subgroups of {{ size }} lanes, made of workgroup memory and barriers. A lane is a local index modulo the size.
var<private> opverify_lane: u32;
var<private> opverify_first: u32;      // The local index of lane 0.
var<private> opverify_last_lane: u32;  // The last subgroup of a workgroup may have idle lanes.

fn opverify_join_subgroup(index: u32, count: u32) {
  opverify_lane = index % {{ size }}u;
  opverify_first = index - opverify_lane;
  opverify_last_lane = min(count - opverify_first, {{ size }}u) - 1u;
}

{% for name, T in types.items() %}
var<workgroup> opverify_lanes_{{ name }}: array<{{ T }}, {{ invocations }}>;

fn opverify_from_lane_{{ name }}(value: {{ T }}, lane: u32) -> {{ T }} {
  opverify_lanes_{{ name }}[opverify_first + opverify_lane] = value;
  workgroupBarrier();
  // WGSL leaves open what an idle or absent lane gives. A zero would suit a sum too well.
  var found = {{ T }}(12345);
  if lane <= opverify_last_lane { found = opverify_lanes_{{ name }}[opverify_first + lane]; }
  workgroupBarrier();
  return found;
}
{% endfor %}

{% for function, name in calls %}
{% set T = types[name] %}
{% set from_lane = "opverify_from_lane_" ~ name %}
{% set operation = function | replace("subgroup", "") | replace("Inclusive", "") | replace("Exclusive", "") %}
{% if function in source_lanes %}
fn opverify_{{ function }}_{{ name }}(value: {{ T }}{{ ", given: u32" if function in take_a_lane }}) -> {{ T }} {
  return {{ from_lane }}(value, {{ source_lanes[function] }});
}
{% else %}
fn opverify_{{ function }}_{{ name }}(value: {{ T }}) -> {{ T }} {
  var b = value;
  for (var reach = 1u; reach < {{ size }}u; reach *= 2u) {
    let a = {{ from_lane }}(b, opverify_lane - reach);
    if opverify_lane >= reach { b = {{ combinations[operation] }}; }
  }
  {% if "Inclusive" in function %}
  return b;
  {% elif "Exclusive" in function %}
  return select({{ from_lane }}(b, opverify_lane - 1u), {{ T }}({{ 1 if operation == "Mul" else 0 }}), opverify_lane == 0u);
  {% else %}
  return {{ from_lane }}(b, opverify_last_lane);
  {% endif %}
}
{% endif %}
{% endfor %}

fn opverify_subgroupElect() -> bool { return opverify_lane == 0u; }

{% if has_votes %}
fn opverify_subgroupBallot(vote: bool) -> vec4<u32> {
  var bits = vec4<u32>();
  bits[opverify_lane / 32u] = u32(vote) << (opverify_lane % 32u);
  return opverify_subgroupOr_vec4u32(bits);
}
fn opverify_subgroupAny(vote: bool) -> bool { return any(opverify_subgroupBallot(vote) != vec4<u32>()); }
fn opverify_subgroupAll(vote: bool) -> bool { return !opverify_subgroupAny(!vote); }
{% endif %}

// The largest magnitudes among the negative and among the positive elements. Magnitudes order like their bits,
// with NaN above all, so integer maxima find them.
var<workgroup> group_reach: array<atomic<u32>, 2>;

fn run(thread: u32, local: u32) {
  if local == 0u {
    atomicStore(&group_reach[0], 0u);
    atomicStore(&group_reach[1], 0u);
  }
  workgroupBarrier();

  var below = vec4(0u);
  var above = vec4(0u);
  let first = (thread - local) * {{ loads }}u + local;
{% for load in range(loads) %}
  {
    // An invocation past the end reads the last unit again, and that unit's padding counts as 0.
    let at = min(first + {{ load }}u * WORKGROUP_SIZE, (p.count - 1u) / 4u);
    let bits = select(vec4(0u), load_x(at), 4u * at + vec4(0u, 1u, 2u, 3u) < vec4(p.count));
    let size = bits & vec4(0x7fffffffu);
    below = max(below, select(vec4(0u), size, bits != size));
    above = max(above, select(vec4(0u), size, bits == size));
  }
{% endfor %}
  atomicMax(&group_reach[0], max(max(below.x, below.y), max(below.z, below.w)));
  atomicMax(&group_reach[1], max(max(above.x, above.y), max(above.z, above.w)));
  workgroupBarrier();
  if local == 0u {
    raise_reach(0u, atomicLoad(&group_reach[0]));
    raise_reach(1u, atomicLoad(&group_reach[1]));
  }
}

// Looks at the bits, because a comparison of floats may flush subnormals. The sign of a float does not count.
fn is_set(i: u32) -> bool {
{% if x.itemsize == 8 and is_float %}
  return any((bits_x(i) << vec2(0u, 1u)) != vec2(0u));
{% elif x.itemsize == 8 %}
  return any(bits_x(i) != vec2(0u));
{% elif is_float %}
  return (bits_x(i) << {{ 33 - 8 * x.itemsize }}u) != 0u;
{% else %}
  return bits_x(i) != 0u;
{% endif %}
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let first = thread * {{ block }}u;
  let end = min(first + {{ block }}u, p.size);
{% if writes_coordinates %}
  let total = get_starts(p.threads - 1u);
  if thread == 0u {
    set_shape(0u, {{ rank }}u);
    set_shape(1u, total);
  }
  var column = get_starts(thread);
  for (var i = first; i < end; i++) {
    if !is_set(i) { continue; }
    var rest = i;
{% for axis in range(rank) | reverse %}
    put_y({{ axis }}u * total + column, vec2(rest % p.length{{ axis }}, 0u));
    rest /= p.length{{ axis }};
{% endfor %}
    column++;
  }
{% else %}
  var count = 0u;
  for (var i = first; i < end; i++) {
    count += u32(is_set(i));
  }
  set_counts(thread, count);
{% endif %}
}

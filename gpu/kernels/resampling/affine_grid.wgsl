{% from "lanes.wgsl" import store_numbers %}
// One invocation transforms one position. Its coordinates list the axes from the last to the first.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  var rest = thread;
{% for axis in range(rank) | reverse %}
  let position{{ loop.index0 }} = p.first{{ axis }} + f32(rest % p.length{{ axis }}) * p.step{{ axis }};
  rest /= p.length{{ axis }};
{% endfor %}
{% for n in range(rank) %}
  let row{{ n }} = (rest * {{ rank }}u + {{ n }}u) * {{ rank + 1 }}u;
  var out{{ n }} = get_theta(row{{ n }} + {{ rank }}u);
{% for column in range(rank) %}
  out{{ n }} += get_theta(row{{ n }} + {{ column }}u) * position{{ column }};
{% endfor %}
{% endfor %}
{% if y.lanes == rank %}
  {{ store_numbers(y, "thread", "out%d") }}
{% else %}
{% for n in range(rank) %}
  set_y(thread * {{ rank }}u + {{ n }}u, out{{ n }});
{% endfor %}
{% endif %}
}

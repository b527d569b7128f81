// Fills a plane of the states from an initial state or with zeros, or copies it to a final state.
{% include "cell_states.wgsl" %}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let row = thread / p.hidden;
{% if is_batch_major %}
  let direction = row % p.directions;
  let item = row / p.directions;
{% else %}
  let direction = row / p.batch;
  let item = row % p.batch;
{% endif %}
  let at = state_at({{ plane }}, direction, item) + thread % p.hidden;
{% if last is defined %}
  set_last(thread, select(0.0, get_states(at), steps_of(item) >= p.fewest_steps));
{% else %}
  set_states(at, {{ "get_initial(thread)" if initial is defined else "0.0" }});
{% endif %}
}

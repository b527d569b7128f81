// Settles the two numbers of each group from its State, or from given statistics, and saves what is asked for.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
{% if states is defined %}
  let state = bitcast<State>(load_states(thread));
  let settled = settle(state);
{% else %}
  let settled = bitcast<vec2<u32>>(vec2(get_old_mean(thread), inverse_root(get_old_variance(thread))));
{% endif %}
  store_settled(thread, settled);
{% if saved_mean is defined %}
  set_saved_mean(thread, bitcast<f32>(settled.x));
{% endif %}
{% if saved_factor is defined %}
  set_saved_factor(thread, bitcast<f32>(settled.y));
{% endif %}
{% if new_mean is defined %}
  set_new_mean(thread, get_old_mean(thread) * p.momentum + bitcast<f32>(settled.x) * (1.0 - p.momentum));
{% endif %}
{% if new_variance is defined %}
  set_new_variance(thread, get_old_variance(thread) * p.momentum + variance(state) * (1.0 - p.momentum));
{% endif %}
}

{% include "normalize_methods.wgsl" %}

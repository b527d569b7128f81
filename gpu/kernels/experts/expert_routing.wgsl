// An invocation routes one token. Of equal logits the last expert comes first, and NaN comes after all.
struct Rank { key: i32, expert: u32 }

fn precedes(a: Rank, b: Rank) -> bool { return a.key > b.key || (a.key == b.key && a.expert > b.expert); }

fn best_after(first: u32, previous: Rank) -> Rank {
  const NAN_KEY = -0x7ffffffe;
  var best = Rank(NAN_KEY - 1, 0u);
  for (var expert = 0u; expert < p.experts; expert++) {
    let logit = get_logits(first + expert);
    let rank = Rank(select(float_key(logit), NAN_KEY, float_is_nan(logit)), expert);
    if precedes(previous, rank) && precedes(rank, best) { best = rank; }
  }
  return best;
}

// The softmax's divisor for the logit `own`, without one expert. An index past the last leaves out none.
fn sum_of_powers(first: u32, own: f32, left_out: u32) -> f32 {
  var sum = 0.0;
  for (var expert = 0u; expert < p.experts; expert++) {
    let logit = get_logits(first + expert);
{% if is_sparse %}
    if own - logit > p.band * max(abs(logit), own) { continue; }
{% endif %}
    if expert != left_out { sum += exponential(logit - own); }
  }
  return sum;
}

fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let first = thread * p.experts;
  let routes = thread * p.k;
  var rank = Rank(0x7fffffff, p.experts);
  var total = 0.0;
  for (var slot = 0u; slot < p.k; slot++) {
    let previous = rank.expert;
    rank = best_after(first, rank);
    set_chosen(routes + slot, rank.expert);
{% if is_sparse %}
    let weight = quotient(1.0, sum_of_powers(first, get_logits(first + rank.expert), previous));
{% elif values is defined %}
    let weight = get_values(first + rank.expert);
{% else %}
    let weight = exponential(get_logits(first + rank.expert) - get_logits(first + get_chosen(routes)));
{% endif %}
    set_weights(routes + slot, weight);
    total += weight;
  }
{% if not is_sparse %}
  if p.normalises == 0u {
    total = {{ "1.0" if values is defined else "sum_of_powers(first, get_logits(first + get_chosen(routes)), p.experts)" }};
  }
  for (var route = routes; route < routes + p.k; route++) {
    set_weights(route, select(quotient(get_weights(route), total), 0.0, magnitude_bits(total) == 0u));
  }
{% endif %}
}

{% include "floats.wgsl" %}
{% include "functions.wgsl" %}

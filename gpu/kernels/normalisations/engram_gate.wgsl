// A team works out the gate of one stream of one token, and then applies it.
// The sums of the squares of the key, the query and the value, and of the scaled products of the first two.
alias State = vec4<f32>;
fn merge(a: State, b: State) -> State { return a + b; }

fn factor(sum_of_squares: f32) -> f32 {
  return quotient(1.0, square_root(sum_of_squares / f32(p.hidden) + p.epsilon));
}

fn run(thread: u32, local: u32) {
  let row = thread / p.team;
  let member = thread % p.team;
  let end = select(0u, p.hidden, row < p.rows);
  let own = row * p.hidden;
  let of_token = row / p.streams * p.hidden;
  let of_stream = row % p.streams * p.hidden;
  var sums = State();
  for (var i = member; i < end; i += p.team) {
    let k = get_key(own + i);
    let q = get_query(own + i);
    let v = get_value(of_token + i);
    let product = (k * get_key_norm_scale(of_stream + i)) * (q * get_query_norm_scale(of_stream + i));
    sums += State(k * k, q * q, v * v, product);
  }
  _ = merge_team(sums, local);
  workgroupBarrier();
  sums = partial[local - member];

  let agreement = sums.w * factor(sums.x) * factor(sums.y) / sqrt(f32(p.hidden));
  let root = with_sign(square_root(max(abs(agreement), p.least_dot)), has_sign(agreement));
  let gate = keep_nan(agreement, sigmoid(select(root, 0.0, magnitude_bits(agreement) == 0u)));
  let gain = factor(sums.z * gate * gate);
  for (var i = member; i < end; i += p.team) {
    let result = gate * get_value(of_token + i);
    set_y(own + i, result);
{% if normed is defined %}
    set_normed(own + i, result * gain * get_conv_norm_scale(of_stream + i));
{% endif %}
  }
}

{% include "team.wgsl" %}
{% include "floats.wgsl" %}
{% include "functions.wgsl" %}

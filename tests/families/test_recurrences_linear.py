"""The linear attentions and the causal convolutions: what the generic tests cannot see."""

import numpy as np
import pytest

from benchmarks.plain.recurrences import linear
from opverify import Case, NotCovered
from opverify.oracle.core.operator import resolve
from opverify.oracle.ops.recurrences.linear import base
from tests.families.test_recurrences import causes, changed, exact, honest
from tests.support import assert_refused, f32, node, noise, verdict_on

ATTENTION, NET = "com.microsoft.LinearAttention", "com.microsoft.GatedDeltaNet"
CONV, VARLEN = "com.microsoft.CausalConvWithState", "com.microsoft.VarlenCausalConvWithState"
ONE_HEAD = {"q_num_heads": 1, "kv_num_heads": 1}
LOG_DECAYS = {
    "none": lambda random, length: np.zeros((length, 1)),
    "slow": lambda random, length: random.uniform(-0.01, 0, (length, 1)),
    "fast": lambda random, length: random.uniform(-20, 0, (length, 1)),
    "resets": lambda random, length: np.where(random.random((length, 1)) < 0.03, -80, -0.01),
    "for each key": lambda random, length: random.uniform(-1, 0, (length, 32)) * np.logspace(-3, 0.7, 32),
}


def long_sequence(decay, dtype="float32", are_keys_aligned=False):
    random, length = np.random.default_rng(0), 500
    q, k, v = random.standard_normal((3, length, 32))
    k = k / 20 + k[0] if are_keys_aligned else k
    k /= np.linalg.norm(k, axis=1, keepdims=True)
    arrays = (q, k, v, LOG_DECAYS[decay](random, length), random.uniform(0.3, 1, (length, 1)))
    return linear.Sequence(*(each[None].astype(dtype) for each in arrays))


def case_of(tokens):
    return node("LinearAttention", tokens.q, tokens.k, tokens.v, None, tokens.g, tokens.beta, scale=1.0, **ONE_HEAD)


def computed(form, tokens):
    y, states, _ = form(tokens, np.zeros((1, 32, 32), tokens.q.dtype))
    return y, states[-1][None]


def attention_case(q_heads, key_heads, heads, length=4):
    q, k, v = (noise(1, length, count * 3, seed=seed) / 2 for seed, count in enumerate((q_heads, key_heads, heads)))
    gates = -np.abs(noise(1, length, heads, seed=3)), np.abs(noise(1, length, heads, seed=4)) / 2
    return node(ATTENTION, q, k, v, noise(1, heads, 3, 3, seed=5), *gates, q_num_heads=q_heads, kv_num_heads=heads)


def net_case(*later, **attributes):
    q, k, v = noise(3, 4, 1, 2)
    return node(NET, q, k, v, np.int32([0, 1, 4]), *later, update_rule="linear", **attributes)


def test_the_gated_delta_rule_by_hand():
    # The state 8 decays to 4. The key 0.5 reads 2 of it, which is 4 short of the value, and half of that is added.
    q, k, v, decay, beta = f32([3, 0.5, 6, np.log(0.5), 0.5]).reshape(5, 1, 1, 1)
    case = node("LinearAttention", q, k, v, f32([[[[8]]]]), decay, beta, **ONE_HEAD)
    assert [each.item() for each in exact(case)] == pytest.approx([15, 5])


def test_a_window_holds_the_last_states_after_zeros():
    ones, past = np.ones((1, 2, 1), np.float32), f32([7, 8, 9]).reshape(3, 1, 1, 1, 1)
    case = node(ATTENTION, ones, ones, ones, past, update_rule="linear", state_window=3, **ONE_HEAD)
    assert exact(case)[1].ravel().tolist() == [0, 10, 11]


@pytest.mark.parametrize("are_keys_aligned", [False, True])
@pytest.mark.parametrize("decay", LOG_DECAYS)
@pytest.mark.parametrize("form", [linear.token_by_token, linear.in_chunks])
def test_honest_forms_pass_at_500_tokens(form, decay, are_keys_aligned):
    tokens = long_sequence(decay, are_keys_aligned=are_keys_aligned)
    verdict = verdict_on(case_of(tokens), *computed(form, tokens))
    assert (verdict.status, verdict.warnings) == ("pass", [])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("decay", ["none", "slow", "for each key"])
def test_one_lost_token_fails_at_500_tokens(decay, dtype):
    tokens = long_sequence(decay, dtype)
    case, beta = case_of(tokens), tokens.beta.copy()
    beta[0, 450] = 0
    y, state = exact(case)
    assert verdict_on(case, *exact(changed(case, beta=beta))).status == "fail"
    assert verdict_on(case, np.zeros_like(y), state).status == "fail"
    assert verdict_on(case, y, np.zeros_like(state)).status == "fail"
    y[0, 499, 5] += y.astype(float).std()
    assert verdict_on(case, y, state).status == "fail"


def test_a_matrix_kept_in_float16_is_ambiguous():
    tokens = long_sequence("slow", "float16")
    assert verdict_on(case_of(tokens), *computed(linear.token_by_token, tokens)).readings == ["float16_arithmetic"]


def test_an_infinity_may_turn_into_nan_but_not_into_a_number(on_kernels):
    # Three key channels leave a lane of the kernel idle, and its zero meets the infinite value.
    ones = f32([[[1, 1, 1]]])
    case = node("LinearAttention", ones, ones, f32([[[np.inf, 1]]]), update_rule="linear", **ONE_HEAD)
    output, state = exact(case)
    assert on_kernels(case).status in ("pass", "ambiguous")
    assert verdict_on(case, np.where(np.isinf(output), np.nan, output), state).readings == ["non_finite_spreads"]
    assert verdict_on(case, np.where(np.isinf(output), 1, output), state).status == "fail"
    assert verdict_on(case, output * np.nan, state).status == "fail"


def test_stretches_of_tokens_join_up(monkeypatch):
    case, whole = case_of(long_sequence("resets")), (slice(0, 1), slice(0, 500), slice(0, 32))
    at_once = resolve(case).answers()[0].block(whole, True)
    monkeypatch.setattr(base, "_STRETCH_ELEMENTS", 64 * 37)
    in_stretches = resolve(case).answers()[0].block(whole, True)
    assert np.array_equal(at_once.values, in_stretches.values)
    assert np.allclose(at_once.bound, in_stretches.bound, atol=0)


def test_the_scans_kernel_outlasts_the_loop_cap(on_kernels):
    q, k, v = noise(3, 1, 40_000, 2) / 2
    decay = np.full((1, 40_000, 1), -0.1, np.float32)
    case = node("LinearAttention", q, k, v, None, decay, update_rule="gated", **ONE_HEAD)
    assert on_kernels(case, "baseline").status == "pass"


def test_only_captured_updates_are_judged():
    case = net_case(*[None] * 5, np.int32([2, 1]), state_update_capacity=2)
    y, state, updates = exact(case)
    # Each row has 2 decays, 2 keys and 2 deltas. The first sequence has one token, and the second captures one.
    is_captured = np.array([1, 0, 1, 1, 0, 0, 1, 1, 0, 0], bool)
    assert verdict_on(case, y, state, np.where(is_captured, updates, np.float32(9))).status == "pass"
    for place in np.flatnonzero(is_captured):
        assert verdict_on(case, y, state, updates + f32(np.arange(10) == place)).status == "fail"
    inactive = changed(case, state_update_active=np.int32([0]))
    assert verdict_on(inactive, y, state, np.where(is_captured, 0, np.float32(9))).status == "fail"


def test_known_faults_of_linear_attention_are_named():
    case = attention_case(2, 2, 4)
    q, k, v, state, g, beta = (each.numpy() for each in case.inputs)
    faded = v * np.exp(np.repeat(g, 3, 2))
    tiled = node(ATTENTION, np.tile(q, 2), np.tile(k, 2), v, state, g, beta, q_num_heads=4, kv_num_heads=4)
    faults = {
        "scale_missing": case.model_copy(update={"attributes": case.attributes | {"scale": 1.0}}),
        "state_transposed": changed(case, past_state=state.mT),
        "decay_after_update": changed(case, value=faded),
        "retrieval_before_decay": changed(case, value=faded, beta=beta / np.exp(g)),
        "wrong_head_group": tiled,
    }
    for cause, faulty in faults.items():
        assert causes(case, honest(faulty)) == [cause]


def test_queries_that_read_the_wrong_state_are_named():
    case, order = attention_case(4, 2, 2), np.arange(12).reshape(4, 3)[[0, 2, 1, 3]].ravel()
    y, state = honest(changed(case, query=case.inputs[0].numpy()[..., order]))
    assert causes(case, [y[..., order], state]) == ["wrong_head_group"]


def test_a_dilated_convolution_by_hand():
    case = node("CausalConvWithState", f32([[[3]]]), f32([[[10, 1]]]), f32([0.5]), f32([[[1, 2]]]), dilation=2)
    assert [each.ravel().tolist() for each in exact(case)] == [[13.5], [2, 3]]


def test_known_faults_of_a_causal_convolution_are_named():
    weight, state = noise(2, 1, 4, seed=1), noise(1, 2, 3, seed=2)
    case = node(CONV, noise(1, 2, 2), weight, None, state)
    assert causes(case, honest(changed(case, weight=weight[..., ::-1]))) == ["taps_reversed"]
    assert causes(case, honest(changed(case, past_state=state[..., ::-1]))) == ["state_reversed"]
    assert causes(case, [honest(case)[0], honest(changed(case, past_state=None))[1]]) == ["old_state_dropped"]


def test_weights_for_each_token_are_rounded_at_every_step():
    shapes = [(50, 4), (4, 1, 2), (1, 4, 1), (50, 2, 4), (50, 1)]
    x, weight, state, deltas, mask = (noise(*shape, dtype="float16", seed=n) for n, shape in enumerate(shapes))

    def case(dtype):
        floats = [each.astype(dtype) for each in (x, weight, state, deltas, mask)]
        return node(VARLEN, *floats[:2], np.int32([0, 50]), None, floats[2], None, *floats[3:])

    assert verdict_on(case("float16"), *honest(case("float16"))).status == "pass"
    rounded_once = [each.astype(np.float16) for each in honest(case("float32"))]
    assert verdict_on(case("float16"), *rounded_once).status == "ambiguous"


X, TAPS = noise(1, 2, 4), noise(2, 1, 3)
REFUSALS = [
    (node("LinearAttention", X, X, X, **ONE_HEAD), "inputs[4]", "gated_delta requires"),
    (node("LinearAttention", X, X, X, None, X, update_rule="linear", **ONE_HEAD), "inputs[4]", "takes no such input"),
    (node(ATTENTION, X, X, X, update_rule="linear", q_num_heads=3, kv_num_heads=1), "inputs[0]", "the 3 heads"),
    (node(ATTENTION, X, X[..., :3], X, update_rule="linear", **ONE_HEAD), "inputs[1]", "heads of 4 elements"),
    (node(ATTENTION, X, X, X, update_rule="linear", state_window=9, **ONE_HEAD), "attributes.state_window", "0 to 8"),
    (changed(attention_case(2, 2, 4), beta=noise(1, 4, 2)), "inputs[5]", "[1, 4, 4] or [1, 4, 1]"),
    (changed(attention_case(2, 2, 4), past_state=noise(1, 2, 3, 3)), "inputs[3]", "[1, 4, 3, 3]"),
    (changed(net_case(), cu_seqlens=np.int32([0, 3])), "inputs[3]", "from 0 to the 4 tokens"),
    (changed(net_case(), cu_seqlens=np.int32([0, 3, 2, 4])), "inputs[3]", "not fall"),
    (changed(net_case(), cu_seqlens=None), "inputs[6]", "requires this input"),
    (net_case(gate_activation="softplus"), "inputs[7]", "exactly when there is a gate_activation"),
    (net_case(state_update_capacity=1), "inputs[9]", "exactly when state_update_capacity"),
    (Case(op=f"{ATTENTION}Gate", inputs=[X, X[0, 0], X[0, 0]], output_count=2), "inputs[3]", "beta requires"),
    (node(CONV, X, noise(3, 1, 3)), "inputs[1]", "is for 3 channels"),
    (node(CONV, X, TAPS, None, noise(1, 2, 2), dilation=2), "inputs[3]", "[1, 2, 4]"),
    (node(CONV, X, TAPS, state_length=1), "attributes.state_length", "cover the 2 positions"),
    (node(CONV, X, TAPS, channels_last=1, input_channel_offset=3, input_channels=2), "attributes.input_channels", "4"),
    (node(VARLEN, X[0].T, TAPS, np.int32([0, 0, 4]), None, noise(2, 2, 2)), "inputs[2]", "must rise"),
    (node(VARLEN, X[0].T, TAPS, np.int32([0, 4]), None, noise(1, 2, 2), None, X), "inputs[6]", "needs two taps"),
]


@pytest.mark.parametrize(("case", "field", "cause"), REFUSALS, ids=[cause for *_, cause in REFUSALS])
def test_refusals(case, field, cause):
    assert_refused(case, field, cause)


def test_further_axes_of_a_causal_convolution_are_not_covered():
    with pytest.raises(NotCovered):
        resolve(node(CONV, noise(1, 2, 3, 3), noise(2, 1, 2, 2), ndim=2))


@pytest.mark.parametrize(
    "case", [node("CausalConvWithState", X[..., :0], TAPS, None, X[..., :2]), attention_case(2, 2, 4, 0)]
)
def test_no_tokens_leave_the_state_as_it_was(case, on_kernels):
    assert np.array_equal(exact(case)[1], case.inputs[3].numpy())
    assert on_kernels(case).status == "pass"

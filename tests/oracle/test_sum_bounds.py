"""The bounds of sums, and the algebra that carries them: sharp on noise, and fair to every honest way of adding."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.adding import DATA, ORDERS, ROUNDINGS, add
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import matmul
from opverify.oracle.core.operator import resolve
from tests.support import EFFORT, f32, i64, node, noise, right, verdict_on

HALF = np.float16


def layer_norm(x, total, divisor=None):
    count = np.float32(x.shape[-1])
    centred = x - total(x)[..., None] / count
    return centred / np.sqrt(total(centred * centred)[..., None] / (divisor or count) + np.float32(1e-5))


def softmax(x, total):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / total(powers)[..., None]


def conv(x, total):
    """Over 3 taps, with the taps as the outer loop."""
    channels = x.reshape(len(x), -1, 3)
    return total(channels.mT.reshape(len(x), -1) * np.float32(0.3))[:, None, None]


# Each makes a case from rows of terms, and its honest output from a way to add up the last axis.
FORMS = {
    "ReduceSum": lambda x, total: (node("ReduceSum", x, i64([1]), keepdims=0), total(x)),
    "ReduceMean": lambda x, total: (node("ReduceMean", x, i64([1]), keepdims=0), total(x * f32(1 / x.shape[1]))),
    "ReduceL2": lambda x, total: (node("ReduceL2", x, i64([1]), keepdims=0), np.sqrt(total(x * x))),
    "MatMul": lambda x, total: (node("MatMul", x, np.full(x.shape[1], 0.3, np.float32)), total(x * f32(0.3))),
    "Conv": lambda x, total: (
        node("Conv", x.reshape(len(x), -1, 3), np.full((1, x.shape[1] // 3, 3), 0.3, np.float32)),
        conv(x, total),
    ),
    "AveragePool": lambda x, total: (
        node("AveragePool", x[None], kernel_shape=[x.shape[1]]),
        (total(x) / np.float32(x.shape[1]))[None, :, None],
    ),
    "Softmax": lambda x, total: (node("Softmax", x), softmax(x, total)),
    "LayerNormalization": lambda x, total: (node("LayerNormalization", x, f32([1])), layer_norm(x, total)),
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=40 * EFFORT)
@given(
    st.sampled_from(list(DATA)),
    st.sampled_from(list(ORDERS)),
    st.sampled_from(ROUNDINGS),
    st.sampled_from([6, 33, 300, 768, 4098, 20001]),
    st.sampled_from([1, 5, 40]),
    st.integers(0, 1000),
)
def test_an_honest_sum_passes_on_any_data_in_any_order_and_rounding(form, data, order, rounding, length, rows, seed):
    x = DATA[data](np.random.default_rng(seed), (rows, length)).astype(np.float32)
    case, output = FORMS[form](x, lambda terms: add(terms, order, rounding))
    verdict = verdict_on(case, output)
    assert verdict.status == "pass", verdict.message


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("order", ["in order", "4 lanes", "blocks of 100"])
def test_a_product_with_too_many_sums_to_replay_passes_too(order, rounding):
    a, b = np.sort(noise(48, 3000)), np.abs(noise(3000, 48, seed=1))
    a[:5], b[:, 40:] = 0.1, 0.7
    assert verdict_on(node("MatMul", a, b), add(a[:, None] * b.T, order, rounding)).status == "pass"


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("data", DATA)
def test_running_and_scattered_sums_pass_too(data, rounding):
    x = DATA[data](np.random.default_rng(1), (3, 3000)).astype(np.float32)
    prefixes = add(np.where(np.tri(3000, dtype=bool), x[:1], 0), "in order", rounding)
    assert verdict_on(node("CumSum", x[0], i64(0)), prefixes).status == "pass"
    targets = np.repeat(i64([0, 1, 2]), 3000)
    case = node("ScatterElements", f32([0, 0, 0, 7]), targets, x.ravel(), reduction="add")
    assert verdict_on(case, np.append(add(x, "in order", rounding), f32(7))).status == "pass"


@pytest.mark.parametrize("data", ["normal", "positive", "a few large channels"])
@pytest.mark.parametrize("length", [16, 768, 4096, 50_000])
def test_on_noise_ten_times_the_largest_honest_error_fails(length, data):
    x = DATA[data](np.random.default_rng(0), (64, length)).astype(np.float32)
    case, honest = FORMS["ReduceSum"](x, lambda terms: add(terms, "in order", "nearest"))
    exact = x.astype(float).sum(1)
    assert 0.1 < verdict_on(case, honest).outputs[0].diff.allowed_used <= 1
    for row in range(0, 64, 16):
        wrong = honest.copy()
        wrong[row] = exact[row] + 10 * np.abs(honest - exact).max()
        assert verdict_on(case, wrong).status == "fail"


@pytest.mark.parametrize("terms", [50_000, 150_000])
def test_a_long_gemm_needs_its_bias(terms):
    a, b, bias = noise(16, terms), noise(terms, 16, seed=1), noise(16, seed=2)
    assert verdict_on(node("Gemm", a, b, bias), a @ b + bias).status == "pass"
    assert verdict_on(node("Gemm", a, b, bias), a @ b).status == "fail"
    assert verdict_on(node("Gemm", a, b, bias / 10), a @ b).status == "fail"


def test_errors_as_large_as_a_directed_rounding_makes_must_also_follow_one():
    a, b = noise(32, 20_000), noise(20_000, 32, seed=1)
    truncated = add(a[:, None] * b.T, "in order", "toward zero")
    errors = (truncated - a.astype(float) @ b) * np.sign(noise(32, 32, seed=2))
    assert verdict_on(node("MatMul", a, b), truncated).status == "pass"
    assert verdict_on(node("MatMul", a, b), f32(a @ b + errors / 2)).status == "fail"


def test_a_layer_normalization_of_4096_shows_the_wrong_divisor():
    x = noise(8, 4096)
    wrong = layer_norm(x, lambda terms: terms.sum(-1), divisor=np.float32(4095))
    assert verdict_on(node("LayerNormalization", x, f32([1])), wrong).status == "fail"


def test_an_einsum_of_three_factors_is_bounded_by_its_result():
    a, b, c = noise(16, 700), noise(700, 700, seed=1), noise(700, 16, seed=2)
    case = node("Einsum", a, b, c, equation="ik,kj,jb->ib")
    assert verdict_on(case, a @ b @ c).status == verdict_on(case, a @ (b @ c)).status == "pass"
    assert verdict_on(case, a[:, 1:] @ b[1:] @ c).status == "fail"


@pytest.mark.parametrize("op", ["Softmax", "ReduceLogSumExp"])
def test_one_logit_may_swallow_thousands_of_flat_ones(op):
    x = f32([[17] + [0] * 4096])
    powers = np.exp(x - 17)
    total = add(powers, "in order", "nearest")[:, None]
    assert verdict_on(node(op, x), powers / total if op == "Softmax" else np.log(total) + 17).status == "pass"


def test_a_softmax_need_not_subtract_its_peak_until_that_overflows():
    def plain(x):
        with np.errstate(all="ignore"):
            powers = np.exp2(x * np.float32(math.log2(math.e)))
            return powers / powers.sum(1, keepdims=True)

    x = noise(4, 50)
    assert verdict_on(node("Softmax", x + 70), plain(x + 70)).status == "pass"
    verdict = verdict_on(node("Softmax", x + 100), plain(x + 100))
    assert (verdict.status, [each.cause for each in verdict.diagnosis]) == ("fail", ["formula_breaks_down"])


def test_what_stands_beside_an_infinity_may_have_a_probability_of_zero():
    x = f32([[np.inf, 1]])
    for op, nothing in (("Softmax", 0), ("LogSoftmax", -np.inf)):
        assert verdict_on(node(op, x), f32([[np.nan, nothing]])).status == "pass"
        assert verdict_on(node(op, x), f32([[np.nan, 0.5]])).status == "fail"


def test_a_float16_layer_normalization_may_round_where_its_definition_does():
    x, scale, bias = (noise(*shape, dtype="float16", seed=n) for n, shape in enumerate([(512, 768), (768,), (768,)]))
    normalised = layer_norm(f32(x), lambda terms: terms.sum(-1)).astype(HALF)
    assert verdict_on(node("LayerNormalization", x, scale, bias), normalised * scale + bias).status == "pass"


X = np.concatenate([noise(2000) * 20, f32([-10, -100, 80, -80])]).clip(-80, 100)
NEAR_ONE = 1 - f32(2.0 ** -np.arange(1, 25))
WGSL_FORMULAS = {
    "Asinh": (X, lambda x: np.log(x + np.sqrt(x * x + 1))),
    "Acosh": (np.concatenate([1 + np.abs(X), 2 - NEAR_ONE]), lambda x: np.log(x + np.sqrt(x * x - 1))),
    "Atanh": (np.concatenate([X / 101, NEAR_ONE]), lambda x: np.log((1 + x) / (1 - x)) / 2),
    "Acos": (np.concatenate([X / 101, NEAR_ONE]), lambda x: np.arctan2(np.sqrt(1 - x * x), x)),
    "Asin": (np.concatenate([X / 101, NEAR_ONE]), lambda x: np.arctan2(x, np.sqrt(1 - x * x))),
    # With each exponential at the end of what WGSL allows it.
    "Tanh": (X, lambda x: np.sinh(x) * (1 + (2 + 2 * np.abs(x)) * 2**-24) / (np.cosh(x) * (1 - np.abs(x) * 2**-23))),
}


@pytest.mark.parametrize("op", WGSL_FORMULAS)
def test_the_formulas_by_which_wgsl_defines_its_functions_pass(op):
    x, formula = WGSL_FORMULAS[op]
    assert verdict_on(node(op, x), formula(x)).status == "pass"
    assert verdict_on(node(op, x), formula(x) * np.float32(1.002)).status == "fail"


@pytest.mark.parametrize(
    ("op", "x", "allowed"), [("Log", [0.6, 1, 1.001, 1.9], 2**-7), ("Sin", [0, 1], 2**-7), ("Asin", [0, 0.1], 3.9e-3)]
)
def test_float16_functions_may_be_as_coarse_as_wgsl_says(op, x, allowed):
    case = node(op, HALF(x))
    exact = resolve(case).answers()[0].unrounded()
    assert verdict_on(case, HALF(exact + allowed)).readings == ["float16_arithmetic"]
    assert verdict_on(case, HALF(exact + 3 * allowed)).status == "fail"


def test_an_int64_power_may_pass_through_float64_only_with_a_float_exponent():
    rounded = i64([int(3.0**39)])
    assert verdict_on(node("Pow", i64([3]), f32([39])), rounded).status == "pass"
    assert verdict_on(node("Pow", i64([3]), i64([39])), rounded).status == "fail"
    assert verdict_on(node("Pow", i64([3]), f32([39])), rounded + 10**6).status == "fail"


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_float64_sums_whose_squares_leave_its_range(scale):
    x = noise(4, 300, dtype="float64") * scale
    for case in node("ReduceSum", x, i64([1]), keepdims=0), node("MatMul", x, np.ones(300)):
        assert verdict_on(case, np.cumsum(x, 1)[:, -1]).status == "pass"
        assert verdict_on(case, right(case) * (1 + 1e-9)).status != "pass"


@settings(max_examples=20 * EFFORT)
@given(st.integers(0, 1000), st.sampled_from([8, 64, 500]))
def test_a_formula_on_estimates_bounds_the_same_formula_in_float32(seed, keys):
    q, k, v = noise(2, 5, 32, seed=seed), noise(32, keys, seed=seed + 1), noise(keys, 16, seed=seed + 2)
    ones, scale = np.ones((keys, 1), np.float32), 32**-0.5
    precision = Precision.of(resolve(node("Abs", q)).node, "float32")
    exact_q, exact_k, exact_v, exact_ones = (Estimate.read(precision, each) for each in (q, k, v, ones))
    weights = functions.exp(matmul(exact_q, exact_k) * scale)
    attention = matmul(weights, exact_v) / matmul(weights, exact_ones)
    computed = np.exp(q @ k * np.float32(scale))
    assert (np.abs(computed @ v / (computed @ ones) - attention.value) <= attention.error).all()
    assert attention.error.max() < 1e-4


@pytest.mark.parametrize("reverse", [0, 1])
def test_a_running_sum_longer_than_a_chunk_is_replayed_from_its_start(reverse):
    x = np.full(300_000, 0.1, np.float32)
    totals = np.cumsum(x, dtype=np.float32)[:: -1 if reverse else 1]
    case = node("CumSum", x, i64(0), reverse=reverse)
    assert verdict_on(case, totals).ok
    assert verdict_on(case, totals * np.float32(1.02)).status == "fail"


def test_only_a_very_few_sums_of_a_large_output_may_use_the_tail():
    def passes(rows, wrong, error):
        case = node("ReduceSum", np.tile(noise(40), (rows, 1)), i64([1]), keepdims=0)
        output = right(case).copy()
        output[:wrong] += np.resize(f32([error, -error]), wrong)
        return verdict_on(case, output).status == "pass"

    # An output of under 10,000 sums has no tail, so this finds the bound itself.
    bound = next(error for error in 2e-6 * 1.1 ** np.arange(40) if not passes(9000, 2, error * 1.1))
    assert passes(9000, 2, bound)
    assert passes(20_000, 2, 1.2 * bound)
    assert not passes(20_000, 4, 1.2 * bound)
    assert not passes(20_000, 2, 1.7 * bound)

"""Reductions, CumSum and TopK: what their bounds catch, what they refuse, and every path through their kernels."""

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.oracle.core.operator import resolve
from tests.support import assert_refused, causes_of, f32, i64, node, noise, right, verdict_on

ROWS = i64([-1])


def alike(*shape):
    return np.random.default_rng(1).uniform(0.9, 1.1, shape).astype(np.float32)


def in_turn(x):
    """The least accurate honest sum: one float32 total."""
    return np.cumsum(x, -1, np.float32)[..., -1:]


FORMULAS = {
    "ReduceSum": lambda x, total: total(x),
    "ReduceMean": lambda x, total: total(x) * np.float32(1 / x.shape[-1]),
    "ReduceL1": lambda x, total: total(np.abs(x)),
    "ReduceSumSquare": lambda x, total: total(x * x),
    "ReduceL2": lambda x, total: np.sqrt(total(x * x)),
    "ReduceLogSum": lambda x, total: np.log(total(x)),
    "ReduceLogSumExp": lambda x, total: np.log(total(np.exp(x - x.max()))) + x.max(),
}


@pytest.mark.parametrize("length", [7, 4096])
@pytest.mark.parametrize("op", FORMULAS)
def test_an_honest_sum_passes_and_one_dropped_term_fails(op, length):
    x = alike(16, length)
    case, formula = node(op, x, ROWS), FORMULAS[op]
    assert verdict_on(case, formula(x, in_turn)).status == "pass"
    assert verdict_on(case, formula(x, lambda terms: in_turn(terms[:, 1:]))).status == "fail"
    assert verdict_on(case, formula(x, in_turn).astype(np.float16).astype(np.float32) + 2e-3).status == "fail"


def test_a_product_may_round_but_not_skip_a_factor():
    x = alike(16, 512)
    case = node("ReduceProd", x, ROWS, keepdims=0)
    assert verdict_on(case, x.prod(1)).status == "pass"
    assert verdict_on(case, x[:, 1:].prod(1)).status == "fail"


def test_a_product_may_leave_the_range_of_float64_and_come_back():
    x = np.repeat(f32([2.0**100, 2.0**-100]), 20)
    assert right(node("ReduceProd", x)) == pytest.approx(1)


def test_a_long_running_total_takes_a_reading_and_a_stalled_one_fails():
    x = np.full(1 << 20, 0.1, np.float32)
    assert verdict_on(node("ReduceSum", x), x.sum(keepdims=True)).status == "pass"
    assert verdict_on(node("ReduceSum", x), in_turn(x)).readings == ["single_accumulator"]
    ones = np.ones(4096, np.float16)
    assert verdict_on(node("ReduceSum", ones), np.cumsum(ones, dtype=np.float16)[-1:]).status == "fail"


def test_an_overflow_on_the_way_excuses_only_what_it_can_cause():
    case = node("ReduceL2", f32([3e30, 4e30]))
    assert verdict_on(case, f32([np.inf])).readings == ["lost_intermediate"]
    assert verdict_on(case, f32([4e30])).status == "fail"
    case = node("ReduceSum", np.array([2**30] * 3, np.int32))
    statuses = [verdict_on(case, np.array([total], np.int32)).status for total in (-(2**30), 2**31 - 1, 5)]
    assert statuses == ["pass", "ambiguous", "fail"]


def test_the_bound_of_cumsum_grows_with_the_prefix():
    x = alike(4, 4096)
    case, totals = node("CumSum", x, np.array(1)), np.cumsum(x, 1, np.float32)
    assert verdict_on(case, totals).status == "pass"
    assert verdict_on(case, totals - x).status == "fail"
    totals[0, 2] *= 1 + 1e-6
    assert verdict_on(case, totals).status == "fail"


def test_a_tie_has_one_right_position():
    x = f32([1, 3, 3])
    assert verdict_on(node("ArgMax", x), i64([2])).status == "fail"
    assert verdict_on(node("ArgMax", x, select_last_index=1), i64([2])).status == "pass"
    assert verdict_on(node("ArgMax", x, opset=11), i64([2])).readings == ["last_of_ties"]
    assert verdict_on(node("TopK", x, i64([2])), f32([3, 3]), i64([2, 1])).status == "fail"


def test_unsorted_top_k_may_change_the_order_but_not_repeat_an_element():
    case = node("TopK", f32([1, 5, 4]), i64([2]), sorted=0)
    assert verdict_on(case, f32([4, 5]), i64([2, 1])).readings == ["any_order"]
    assert verdict_on(case, f32([5, 5]), i64([1, 1])).status == "fail"
    assert verdict_on(case, f32([4, 5]), i64([1, 2])).status == "fail"


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (node("ReduceSum", noise(2, 3), i64([2])), "axis 2 is out of range"),
        (node("ReduceMax", noise(2, 3), i64([1, -1])), "repeated"),
        (node("ReduceMean", noise(2, 3), keepdims=2), "must be 0 or 1"),
        (node("GlobalAveragePool", noise(3)), "needs batch and channel axes"),
        (node("GlobalLpPool", noise(1, 1, 3), p=0), "at least 1"),
        (node("ArgMax", noise(0, 3)), "axis 0 is empty"),
        (node("ArgMin", f32(1)), "out of range for rank 0"),
        (node("CumSum", noise(3), i64([0, 0])), "one element"),
        (node("TopK", noise(3), i64([4])), "outside 0 to 3"),
        (node("TopK", noise(3), opset=9, k=-1), "outside 0 to 3"),
    ],
)
def test_invalid_cases_name_their_cause(case, message):
    with pytest.raises(InvalidCase, match=message):
        resolve(case)


PATHS = {
    "a row in three passes": node("ReduceSum", noise(1_100_001)),
    "unaligned rows of halves": node("ReduceMean", noise(70, 49, dtype="float16"), ROWS),
    "columns in three passes": node("ReduceLogSumExp", noise(5000, 3), i64([0])),
    "vectors of columns": node("ReduceMin", noise(3, 300, 16, dtype="int8"), i64([1])),
    "three stretches": node("ReduceL2", noise(3, 2, 5, 2, 7), i64([0, 2, 4])),
    "an empty outer stretch": node("ReduceProd", noise(0, 2, 5), i64([0, 2])),
    "wrapping 64-bit products": node("ReduceProd", noise(3, 2000, dtype="int64") | 1, ROWS),
    "ties across chunks": node("ArgMax", noise(2, 9001, dtype="int8"), axis=1, select_last_index=1),
    "64-bit keys in columns": node("ArgMin", noise(700, 3, dtype="float64")),
    "a scan of three levels": node("CumSum", noise(1_100_000, dtype="int32"), np.array(0), reverse=1),
    "a scan of columns": node("CumSum", noise(2, 1500, 3, dtype="float16"), np.array(1), exclusive=1),
    "a whole sort": node("TopK", noise(2, 1001, dtype="int8"), i64([1001]), largest=0),
    "the best of a vocabulary": node("TopK", noise(2, 50257), i64([50])),
    "none of the best": node("TopK", noise(2, 5), i64([0])),
}


@pytest.mark.parametrize("workgroup_size", [None, 24])
@pytest.mark.parametrize("path", PATHS)
def test_kernel_paths(path, workgroup_size, on_kernels):
    verdict = on_kernels(PATHS[path].model_copy(update={"workgroup_size": workgroup_size}), "baseline")
    assert verdict.status == "pass", verdict.message


def test_float64_is_added_to_the_last_bit(on_kernels):
    random = np.random.default_rng(0)
    special = [0.0, 5e-324, 2.2e-308, 2.3e-308, 1.0, 1 + 2**-52, 2**-53, 1.7e308, np.inf, np.nan]
    special = np.array(special + [-each for each in special])
    pairs = random.standard_normal((2, 20000)) * 2.0 ** random.integers(-30, 30, (2, 20000))
    pairs = np.concatenate([pairs, np.reshape(np.meshgrid(special, special), (2, -1))], 1)
    case = node("ReduceSum", pairs, i64([0])).model_copy(update={"atol": 0.0})
    assert on_kernels(case).status == "pass"


def test_a_running_product_that_loses_its_carry_or_one_factor_fails():
    x = np.random.default_rng(0).uniform(0.98, 1.02, (2, 4096)).astype(np.float32)
    case = node("CumProd", x, i64(1))
    assert verdict_on(case, x.cumprod(1)).status == "pass"
    assert causes_of(case, x.reshape(-1, 256).cumprod(1).reshape(x.shape)) == ["carry_lost"]
    assert causes_of(case, x.cumsum(1)) == ["wrong_operator"]
    skipping = np.where(np.arange(4096) == 4000 + np.abs(x[0, 4000:] - 1).argmax(), np.float32(1), x)
    assert verdict_on(case, skipping.cumprod(1)).status == "fail"
    assert_refused(node("CumProd", x, i64(2)), "inputs[1]", "out of range")


@pytest.mark.parametrize("reverse", [0, 1])
def test_a_running_product_carries_on_across_chunks(reverse, on_kernels):
    signs = np.sign(noise(600_000))
    case = node("CumProd", signs, i64(0), reverse=reverse)
    order = slice(None, None, -1 if reverse else 1)
    assert np.array_equal(right(case)[order], signs[order].cumprod())
    assert on_kernels(case).status == "pass"

"""The quantisers: planted faults, what is refused, blocks, and outputs that depend on one another."""

import numpy as np
import pytest

from opverify.oracle.core.operator import resolve
from tests.support import assert_refused, causes_of, f32, node, noise, right, verdict_on

TIES = f32([1, 3, 5, -1])
FAULTS = {
    "levels round away": (
        node("QuantizeLinear", TIES, f32(2), np.int8(0)),
        np.int8([0, 2, 2, 0]),
        np.int8([1, 2, 3, -1]),
    ),
    "levels wrap": (node("QuantizeLinear", f32([300]), f32(1)), np.uint8([255]), np.uint8([44])),
    "the zero point wraps": (node("DequantizeLinear", np.uint8([3]), f32(1), np.uint8(4)), f32([-1]), f32([255])),
}


@pytest.mark.parametrize(("case", "honest", "faulty"), FAULTS.values(), ids=FAULTS)
def test_planted_faults_fail(case, honest, faulty):
    assert verdict_on(case, honest).status == "pass"
    assert verdict_on(case, faulty).status == "fail"


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node("QuantizeLinear", noise(2, 3), noise(2)), "inputs[1]", "shape [3]"),
        (node("QuantizeLinear", noise(2, 3), noise(3), axis=2), "attributes.axis", "out of range"),
        (node("QuantizeLinear", noise(2, 3), noise(3), np.uint8([1])), "inputs[2]", "the scale's shape"),
        (node("QuantizeLinear", noise(2), f32(1), np.uint8(1), output_dtype=3), "attributes.output_dtype", "int8"),
        (node("DequantizeLinear", np.int8([[1] * 5]), noise(1, 2), block_size=2), "inputs[1]", "shape [1, 3]"),
    ],
)
def test_an_invalid_case_is_refused_by_field_and_cause(case, field, cause):
    assert_refused(case, field, cause)


@pytest.mark.parametrize("length", [8, 7], ids=["whole blocks", "a short last block"])
def test_blocks_share_a_scale(length, on_kernels):
    x, scale, zero = noise(3, length, 5, dtype="int8"), noise(3, 2, 5), noise(3, 2, 5, dtype="int8", seed=1)
    case = node("DequantizeLinear", x, scale, zero, block_size=4)
    blocks = np.arange(length) // 4
    assert np.array_equal(right(case), (x.astype(np.float32) - zero[:, blocks]) * scale[:, blocks])
    assert on_kernels(case).status == "pass"


def dynamic(x, low=None, high=None, zero=None, rounded=np.rint):
    """DynamicQuantizeLinear's outputs, with some of its steps replaced."""
    low, high = min(x.min(), 0) if low is None else low, max(x.max(), 0) if high is None else high
    scale = np.float32(high - low) / np.float32(255)
    zero = np.clip(rounded(-low / scale), 0, 255) if zero is None else zero
    return np.clip(rounded(x / scale) + zero, 0, 255).astype(np.uint8), scale, np.uint8(zero)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([-100, 0.5, 1.5, 155], [[0, 100, 102, 255], 1, 100]),
        ([510, 4], [[255, 2], 2, 0]),
        ([0, 0], [[0, 0], 1, 0]),
        ([], [[], 1, 0]),
        ([-255 * 2.0**119, 255 * 2.0**120, 0], [[0, 255, 85], 1.5 * 2.0**120, 85]),
    ],
)
def test_dynamic_quantisation_covers_the_range_and_zero(x, expected, on_kernels):
    case = node("DynamicQuantizeLinear", f32(x))
    assert [answer.rounded().tolist() for answer in resolve(case).answers()] == expected
    assert on_kernels(case).status == "pass"


def test_a_zero_point_near_a_tie_may_go_either_way_but_y_must_follow():
    x = f32([-1, -0.3, 0.4, 1])
    case, below, above = node("DynamicQuantizeLinear", x), dynamic(x, zero=127), dynamic(x, zero=128)
    assert [verdict_on(case, *each).status for each in (below, above, dynamic(x, zero=129))] == ["pass", "pass", "fail"]
    mixed = verdict_on(case, below[0], *above[1:])
    assert mixed.status == "fail"
    assert "do not follow" in mixed.message


SPREAD, HALVES = noise(301) + 1, f32([-100.5, 0.5, 2.5, 3.25, 154.5])
DYNAMIC_FAULTS = [
    (SPREAD + 9, {"low": SPREAD.min() + 9}, "wrong_range"),
    (np.append(SPREAD[1:], f32(9)), {"high": SPREAD[1:].max()}, "wrong_range"),
    (SPREAD, {"rounded": np.floor}, "wrong_rounding"),
    (HALVES, {"rounded": lambda x: np.floor(x + 0.5)}, "wrong_rounding"),
]


@pytest.mark.parametrize(("x", "changes", "cause"), DYNAMIC_FAULTS)
def test_a_fault_of_dynamic_quantisation_is_named(x, changes, cause):
    case = node("DynamicQuantizeLinear", x)
    assert verdict_on(case, *dynamic(x)).status == "pass"
    assert causes_of(case, *dynamic(x, **changes)) == [cause]


@pytest.mark.parametrize("position", [0, 8191, 20002])
def test_the_kernel_finds_an_extreme_anywhere(position, on_kernels):
    x = noise(20003)
    x[position], x[position // 2 + 1] = 50, -20
    assert on_kernels(node("DynamicQuantizeLinear", x), "baseline").status == "pass"

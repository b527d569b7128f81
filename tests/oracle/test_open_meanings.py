"""Where ONNX's text allows a second answer: it is `ambiguous` at the opsets that allow it, and nowhere else."""

import numpy as np
import pytest

from opverify import Tensor
from tests.support import f32, i64, node, right, verdict_on


def line(*values):
    return f32([[values]])


def backward_slice(start, end):
    return node("Slice", f32([1, 2, 3]), i64([start]), i64([end]), None, i64([-1]))


def at(opset, case):
    return case.model_copy(update={"opset": opset})


HALVING = {"kernel_shape": [2], "strides": [2]}
SKIPPING = {"kernel_shape": [1], "strides": [2], "ceil_mode": 1}
CROP = {"coordinate_transformation_mode": "tf_crop_and_resize"}
UPPER = {"auto_pad": "SAME_UPPER"}
# The reading, a case, its outputs under that reading, the opsets that allow it, and those that do not.
OPEN_MEANINGS = [
    ("keeps_last_window", node("MaxPool", line(1, 2), **SKIPPING), [line(1, -np.inf)], [10, 12], [22]),
    ("keeps_last_window", node("LpPool", line(1, 2), **SKIPPING), [line(1, 0)], [18, 22], []),
    (
        "valid_rounds_up",
        node("MaxPool", line(1, 2, 3), auto_pad="VALID", ceil_mode=1, **HALVING),
        [line(2, 3)],
        [10, 22],
        [],
    ),
    ("opset11_floor_count", node("AveragePool", line(1, 3, 5), **UPPER, **HALVING), [line(2)], [11], [10, 19]),
    (
        "opset11_floor_count",
        node("AveragePool", line(1, 3, 5, 7), auto_pad="VALID", **HALVING),
        [line(2)],
        [11],
        [10, 19],
    ),
    ("same_keeps_length", node("Conv", line(1, 2, 3), line(1), strides=[2], **UPPER), [line(0, 2, 0)], [10], [11]),
    (
        "same_keeps_length",
        node("ConvTranspose", line(1, 2), line(1, 10), strides=[2], **UPPER),
        [line(10, 2)],
        [10],
        [11],
    ),
    ("opset1_pad_split", node("ConvTranspose", line(1, 2), line(1, 10), output_shape=[2]), [line(1, 12)], [10], [11]),
    ("opset1_pad_split", node("ConvTranspose", line(1, 2), line(1, 10), **UPPER), [line(12, 20)], [10], [11]),
    ("same_never_extends", node("ConvTranspose", line(1, 2), line(3), strides=[2], **UPPER), [line(3, 0, 6)], [22], []),
    ("opset9_wraps", node("OneHot", i64([-1]), i64(2), i64([0, 1])), [i64([[0, 1]])], [9], []),
    ("wraps_whole_axis", node("Pad", f32([1, 2, 3]), i64([-1, 2]), mode="wrap"), [f32([2, 3, 1, 2])], [19], []),
    (
        "extrapolation_wraps",
        node("Resize", np.uint8([7, 8]), f32([0, 2]), None, i64([3]), extrapolation_value=-2.5, **CROP),
        [np.uint8([7, 8, 254])],
        [13, 19],
        [],
    ),
    ("numpy_start", backward_slice(-9, -9), [f32([])], [10, 11], [13]),
    ("int_max_is_either_end", backward_slice(1, 2**63 - 1), [f32([2, 1])], [10], [11, 13]),
    (
        "bool_mask",
        node("Dropout", f32([2])).model_copy(update={"output_count": 2}),
        [f32([2]), np.array([True])],
        [7],
        [],
    ),
]


@pytest.mark.parametrize(
    ("reading", "case", "outputs", "allowing", "settled"), OPEN_MEANINGS, ids=[row[0] for row in OPEN_MEANINGS]
)
def test_another_meaning_holds_only_at_its_opsets(reading, case, outputs, allowing, settled, on_kernels):
    for opset in allowing:
        verdict = verdict_on(at(opset, case), *outputs)
        assert (verdict.status, verdict.readings) == ("ambiguous", [reading])
        side = {"readings": [reading], "expected": [Tensor.from_numpy(each) for each in outputs]}
        assert on_kernels(at(opset, case).model_copy(update=side)).status == "pass"
        assert on_kernels(at(opset, case)).status == "pass"
    for opset in settled:
        assert verdict_on(at(opset, case), *outputs).status == "fail"


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_a_kept_window_of_padding_may_hold_anything_and_the_others_may_not(op):
    case = node(op, line(1, 2), opset=12, **SKIPPING)
    assert verdict_on(case, line(1, -3e38)).readings == ["keeps_last_window"]
    assert verdict_on(case, line(2, -3e38)).status == "fail"


def test_a_tie_may_follow_the_stored_scale_and_no_other_rounding():
    # Positions 1 and 4 are ties under the scale 3/5, and lie just below them under its float32.
    case = node("Resize", f32(range(9)), None, f32([0.6]), nearest_mode="floor")
    assert right(case).tolist() == [0, 2, 3, 5, 7]
    assert verdict_on(case, f32([0, 2, 3, 5, 6])).readings == ["either_scale_at_ties"]
    assert verdict_on(case, f32([0, 2, 3, 4, 7])).status == "fail"
    assert verdict_on(case, f32([0, 2, 3, 5, 8])).status == "fail"
    # Sizes give the scale exactly, so there is no second one to follow.
    by_sizes = node("Resize", f32(range(10)), None, None, i64([6]), nearest_mode="floor")
    assert verdict_on(by_sizes, f32([0, 2, 3, 5, 6, 8])).status == "fail"


def test_a_tie_is_not_excused_where_the_stored_scale_lies_on_its_other_side():
    case = node("Resize", f32(range(9)), None, f32([0.6]), nearest_mode="ceil")
    assert right(case).tolist() == [1, 2, 4, 6, 7]
    assert verdict_on(case, f32([1, 3, 4, 6, 8])).status == "fail"


def with_weights_of(bits, x, size):
    """Linear Resize with align_corners in fixed point."""
    lows, weights = np.divmod((np.arange(size) * (x.size - 1) << bits) // (size - 1), 1 << bits)
    highs = np.minimum(lows + 1, x.size - 1)
    return ((x[lows] * ((1 << bits) - weights) + x[highs] * weights) >> bits).astype(x.dtype)


def test_weights_may_have_ten_bits_for_eight_bit_integers_only():
    def verdict(bits, x):
        case = node("Resize", x, None, None, i64([997]), mode="linear", coordinate_transformation_mode="align_corners")
        return verdict_on(case, with_weights_of(bits, x, 997))

    x = np.random.default_rng(0).integers(0, 256, 101)
    assert verdict(10, x.astype(np.uint8)).readings == ["ten_bit_weights"]
    assert verdict(8, x.astype(np.uint8)).status == "fail"
    assert verdict(10, x.astype(np.int16)).status == "fail"


def test_ten_bit_weights_excuse_nothing_where_the_input_is_flat():
    case = node("Resize", np.uint8([0, 255, 9, 9, 9, 9, 9]), None, None, i64([15]), mode="linear")
    output = right(case)
    output[-3] += 1
    assert verdict_on(case, output).status == "fail"

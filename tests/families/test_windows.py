"""Pools: what the bounds catch, and every path of the kernels."""

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.gpu.kernels.windows import sliding as windows
from opverify.oracle.core.operator import resolve
from tests.support import assert_refused, causes_of, f32, i64, node, noise, right, verdict_on


def with_indices(case):
    return case.model_copy(update={"output_count": 2})


def patches(x, side, fill):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (side, side), (2, 3))[:, :, ::2, ::2]


@pytest.mark.parametrize("shape", [(1, 2, 5, 6), (1, 3, 400, 700)])
def test_pools_catch_wrong_padding(shape):
    x, window = -np.abs(noise(*shape)), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    zeros, nans, taps = patches(x, 3, 0), patches(x, 3, np.nan), (-2, -1)
    for op, honest, faulty in [
        ("MaxPool", np.nanmax(nans, taps), zeros.max(taps)),
        ("AveragePool", np.nanmean(nans, taps), zeros.mean(taps)),
        ("LpPool", np.sqrt((zeros**2).sum(taps)), np.sqrt((patches(x, 3, 0.05) ** 2).sum(taps))),
    ]:
        assert verdict_on(node(op, x, **window), honest).status == "pass"
        assert verdict_on(node(op, x, **window), faulty).status == "fail"


@pytest.mark.parametrize(("op", "power"), [("AveragePool", 1), ("LpPool", 2)])
def test_one_dropped_element_of_4096_is_caught(op, power):
    x = np.random.default_rng(0).uniform(0.9, 1.1, (1, 4, 4096)).astype(np.float32)
    sums = np.cumsum(x**power, 2, dtype=np.float32)
    results = sums / 4096 if power == 1 else np.sqrt(sums)
    assert verdict_on(node(op, x, kernel_shape=[4096]), results[..., -1:]).status == "pass"
    assert verdict_on(node(op, x, kernel_shape=[4096]), results[..., -2:-1]).outputs[0].diff.mismatches == 4


def test_indices_name_the_first_maximum_in_the_whole_tensor():
    case = with_indices(node("MaxPool", f32([[[1, 7, 7, 0], [7, 2, 3, 7]]]), kernel_shape=[3]))
    values = f32([[[7, 7], [7, 7]]])
    assert verdict_on(case, values, i64([[[1, 1], [4, 7]]])).status == "pass"
    assert verdict_on(case, values, i64([[[2, 2], [4, 7]]])).readings == ["any_maximum"]
    for wrong in [[1, 1], [0, 3]], [[1, 1], [7, 7]], [[0, 1], [4, 7]], [[1, 1], [4, -1]]:
        assert verdict_on(case, values, i64([wrong])).status == "fail"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_equal_zeros_and_nans_keep_the_first_index(dtype, on_kernels):
    x = np.array([[[-0.0, 0.0, np.nan, -np.nan, -np.inf, -np.inf]]], dtype)
    case = with_indices(node("MaxPool", x, kernel_shape=[2], strides=[2], pads=[0, 2]))
    assert resolve(case).answers()[1].rounded().tolist() == [[[0, 2, 4, -1]]]
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(
    ("shape", "dtype", "window"),
    [
        ((2, 3, 11, 16), "float32", {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
        ((1, 2, 19, 7), "float16", {"kernel_shape": [2, 3], "dilations": [2, 1], "strides": [1, 3], "ceil_mode": 1}),
        ((1, 2, 13), "float16", {"kernel_shape": [4], "pads": [2, 0]}),
    ],
)
def test_the_stencil(op, shape, dtype, window, on_kernels, monkeypatch):
    monkeypatch.setattr(windows, "_FEWEST_FOR_STENCIL", 0)
    assert on_kernels(node(op, noise(*shape, dtype=dtype), **window), "baseline").status == "pass"


def test_a_window_past_the_loop_cap_takes_several_passes(on_kernels):
    x = noise(1, 2, 301, 300) + np.linspace(1, 9, 300, dtype=np.float32)
    assert on_kernels(node("AveragePool", x, kernel_shape=[300, 300])).status == "pass"
    assert on_kernels(with_indices(node("MaxPool", x, kernel_shape=[300, 300], storage_order=1))).status == "pass"


def test_a_case_can_take_the_side_of_negative_pads(on_kernels):
    case = node("MaxPool", f32([[[1, 2, 3, 4, 5, 6]]]), kernel_shape=[1], strides=[3], auto_pad="SAME_UPPER")
    assert right(case).tolist() == [[[1, 4]]]
    assert verdict_on(case, f32([[[2, 5]]])).readings == ["negative_pads"]
    assert on_kernels(case.model_copy(update={"readings": ["negative_pads"]})).status == "pass"


@pytest.mark.parametrize(
    ("case", "field"),
    [
        (node("MaxPool", noise(1, 1, 4), kernel_shape=[]), "attributes.kernel_shape"),
        (node("MaxPool", noise(1, 1, 4), kernel_shape=[2], pads=[-1, 0]), "attributes.pads"),
        (node("MaxPool", noise(1, 1, 4), kernel_shape=[2**40], auto_pad="SAME_UPPER"), "attributes.kernel_shape"),
        (with_indices(node("MaxPool", noise(1, 1, 4), kernel_shape=[2], opset=7)), "output_count"),
        (node("AveragePool", noise(1, 1, 4), kernel_shape=[2], auto_pad="SAME"), "attributes.auto_pad"),
        (node("LpPool", noise(1, 1, 4), kernel_shape=[2], p=0), "attributes.p"),
    ],
)
def test_invalid_cases_name_their_field(case, field):
    with pytest.raises(InvalidCase) as raised:
        resolve(case)
    assert raised.value.field == field


def folded(columns, image=(4,), block=(2,), **attributes):
    return node("Col2Im", columns, i64(image), i64(block), **attributes)


COLUMNS = f32([[[1, 2, 3], [10, 20, 30]]])


def test_col2im_adds_overlaps_and_drops_what_falls_on_the_padding():
    assert right(folded(COLUMNS)).tolist() == [[[1, 12, 23, 30]]]
    assert right(folded(COLUMNS, [6], strides=[2], dilations=[2], pads=[1, 0])).tolist() == [[[0, 12, 0, 23, 0, 30]]]


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (folded(COLUMNS, [5]), "inputs[0]", "the image has 4"),
        (folded(COLUMNS, [5], [3]), "inputs[0]", "no multiple"),
        (folded(COLUMNS, [1]), "inputs[2]", "longer than the padded image"),
        (folded(COLUMNS, [4, 1]), "inputs[2]", "needs 2 lengths"),
        (folded(COLUMNS, strides=[0]), "attributes.strides", "1 or more"),
    ],
)
def test_refusals_of_col2im(case, field, cause):
    assert_refused(case, field, cause)


def test_the_faults_of_col2im_are_named():
    assert causes_of(folded(COLUMNS), f32([[[1, 2, 3, 30]]])) == ["overlaps_overwritten"]
    assert causes_of(folded(COLUMNS), f32([[[1, 10, 20, 30]]])) == ["overlaps_overwritten"]
    assert causes_of(folded(COLUMNS), f32([[[10, 21, 32, 3]]])) == ["kernel_flipped"]
    x = noise(1, 4, 3)
    assert causes_of(folded(x), right(folded(x[:, [0, 2, 1, 3]]))) == ["channels_first_as_last"]


def test_a_long_overlap_in_float16_gets_twins(on_kernels):
    case = folded(noise(1, 200, 300, dtype="float16"), [499], [200])
    assert resolve(case).twins() is not None
    assert on_kernels(case).status == "pass"

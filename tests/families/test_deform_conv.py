"""DeformConv: values worked out by hand, the sharpness of its bound, and its diagnoses."""

import numpy as np
import pytest

from benchmarks import plain
from opverify.client.callables import call
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.diagnosis import diagnose
from tests.support import assert_refused, f32, node, noise, right, verdict_on


def along_a_line(x, offsets):
    return node("DeformConv", f32([[x]]), f32([[[1]]]), f32([[offsets]]))


def layer(dtype="float32", x=None, w=None, offsets=None):
    x = noise(1, 128, 12, 40, dtype=dtype) if x is None else x
    w = noise(6, 128, 3, 3, dtype=dtype, seed=1) if w is None else w
    offsets = noise(1, 36, 12, 40, dtype=dtype, seed=2) if offsets is None else offsets
    return node("DeformConv", x, w, offsets, pads=[1] * 4, offset_group=2)


def in_float32(case):
    return call(plain.compute, case)[0]


def test_samples_fade_to_zero_beyond_the_edges(on_kernels):
    case = along_a_line([8, 16, 32, 64], [-0.25, 0.5, 1.75, -np.inf])
    assert right(case).tolist() == [[[6, 24, 16, 0]]]
    assert on_kernels(case, "baseline").status == "pass"


def test_whole_offsets_and_a_mask_make_a_shifted_convolution():
    x, w, offsets = noise(2, 4, 5, 6), noise(6, 2, 2, 3, seed=1), np.zeros((2, 6, 2, 4, 4), np.float32)
    offsets[:, :, 1] = 1
    case = node("DeformConv", x, w, offsets.reshape(2, 12, 4, 4), None, np.full((2, 6, 4, 4), 2, np.float32), group=2)
    assert verdict_on(case, right(node("Conv", 2 * x[..., 1:], w, group=2, pads=[0, 0, 0, 1]))).status == "pass"


def test_a_nan_beside_a_whole_position_has_no_effect(on_kernels):
    case = along_a_line([1, np.nan], [0, -1])
    assert on_kernels(case).status == "pass"
    assert verdict_on(case, f32([[[np.nan, np.nan]]])).readings == ["non_finite_spreads"]
    assert np.isnan(right(along_a_line([1], [np.nan]))).all()


def test_honest_float32_passes_and_small_faults_fail():
    case = layer()
    x, w, offsets = (each.numpy() for each in case.inputs)
    assert verdict_on(case, in_float32(case)).status == "pass"
    short = w.copy()
    short[:, -1, 1, 1] = 0
    for faulty in layer(w=short), layer(x=f32(np.float16(x))), layer(offsets=f32(np.float16(offsets))):
        assert verdict_on(case, in_float32(faulty)).status == "fail"


def test_twins_show_a_dropped_term_in_float16():
    twin = resolve(layer("float16")).twins().twin(0)
    x, w, offsets = (each.numpy().copy() for each in twin.inputs)
    assert verdict_on(twin, in_float32(twin)).status == "pass"
    w[:, -1, -1, -1] = 0
    assert verdict_on(twin, in_float32(layer(x=x, w=w, offsets=offsets))).status == "fail"


@pytest.mark.parametrize(
    ("cause", "misread"),
    [
        ("offsets_misread", lambda pairs: pairs[:, :, :, ::-1]),
        ("interpolation_missing", np.floor),
        ("first_group_reused", lambda pairs: pairs[:, [0, 0]]),
    ],
)
def test_misread_offsets_are_named(cause, misread):
    case = layer()
    offsets = misread(case.inputs[2].numpy().reshape(1, 2, 9, 2, -1)).reshape(1, 36, 12, 40)
    assert [each.cause for each in diagnose(resolve(case), [in_float32(layer(offsets=offsets))])] == [cause]


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (along_a_line([1, 2], [0]), "inputs[2]", "[1, 1, 2]"),
        (node("DeformConv", noise(1, 1, 2), noise(1, 1, 1), noise(1, 1, 2), None, noise(2)), "inputs[4]", "[1, 1, 2]"),
        (node("DeformConv", noise(1, 3, 2), noise(1, 3, 1), noise(1), offset_group=2), "attributes.offset_group", "3"),
    ],
)
def test_refusals(case, field, cause):
    assert_refused(case, field, cause)

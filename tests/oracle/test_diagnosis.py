"""A miss is explained by what reproduces it, and otherwise only described."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.diagnosis import diagnose
from tests.support import f32, i64, node, noise, right, verdict_on

X = noise(1, 2, 9, 11)


def resize(scales=(1.5, 1.7), **attributes):
    return node("Resize", X, None, f32([1, 1, *scales]), **{"mode": "linear"} | attributes)


def causes(case, output):
    assert verdict_on(case, output).status == "fail"
    return {finding.cause: finding.detail for finding in diagnose(resolve(case), [output])}


LINEAR, SHRINK = resize(), (0.4, 0.3)
LAST = noise(1, 4, 5, 3)
PADS = i64([0, 0, 1, 2, 0, 0, 3, 1])
MISTAKEN = {
    "wrong_coordinate_transformation_mode": (LINEAR, resize(coordinate_transformation_mode="asymmetric")),
    "wrong_nearest_mode": (resize(mode="nearest"), resize(mode="nearest", nearest_mode="floor")),
    "wrong_cubic_coeff_a": (resize(mode="cubic"), resize(mode="cubic", cubic_coeff_a=-0.5)),
    "antialias_ignored": (resize(SHRINK, antialias=1), resize(SHRINK)),
    "exclude_outside_ignored": (resize(mode="cubic", exclude_outside=1), resize(mode="cubic")),
    "scale_from_shapes": (LINEAR, node("Resize", X, None, None, i64([1, 2, 13, 18]), mode="linear")),
    "channels_last_as_first": (
        node("Resize", LAST, None, f32([1, 2, 2, 1]), mode="linear"),
        node("Resize", LAST.reshape(1, 3, 4, 5), None, f32([1, 1, 2, 2]), mode="linear"),
    ),
    "wrong_mode": (node("Pad", X, PADS, mode="reflect"), node("Pad", X, PADS, mode="edge")),
    "finite_start_value": (node("GlobalMaxPool", X - 9), node("GlobalMaxPool", X * 0)),
    "elements_left_out": (node("GlobalMaxPool", f32([[range(7)]])), node("GlobalMaxPool", f32([[range(4)]]))),
}


@pytest.mark.parametrize("cause", MISTAKEN)
def test_the_cause_is_named(cause):
    case, computed = MISTAKEN[cause]
    assert list(causes(case, right(computed).reshape(right(case).shape))) == [cause]


def test_a_tie_lost_to_float32():
    case = node("Resize", f32(range(10)), None, None, i64([6]), nearest_mode="floor")
    assert list(causes(case, f32([0, 2, 3, 5, 6, 8]))) == ["tie_lost_to_float32"]
    assert "tie_lost_to_float32" not in causes(case, f32([0, 2, 3, 4, 7, 8]))


def spoilt(where):
    output = right(LINEAR)
    output[where] += 5 + noise(*output[where].shape) / 10
    return output


Y = right(LINEAR)
BORDER = np.pad(np.zeros((1, 2, 11, 16), bool), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=True)
DISTORTED = {
    "shifted": np.roll(Y, 1, 2),
    "transposed": Y.swapaxes(2, 3).reshape(Y.shape),
    "scaled": Y * np.float32(1.01),
    "sign_flipped": -Y,
    "precision_lost": Y.astype(np.float16).astype(np.float32),
    "errors_at_borders": spoilt(BORDER),
    "errors_in_row_tail": spoilt(np.s_[..., 16:]),
    "errors_past_index": spoilt(np.arange(Y.size).reshape(Y.shape) >= 300),
    "errors_in_one_element": spoilt(np.s_[:, :1, 5:6, 5:6]),
}


@pytest.mark.parametrize("cause", DISTORTED)
def test_a_distortion_or_a_region_is_named(cause):
    assert next(iter(causes(LINEAR, DISTORTED[cause]))) == cause


@pytest.mark.parametrize("channel", [0, 2])
def test_garbage_in_one_of_three_equal_channels_is_no_shift(channel):
    case = node("Relu", np.repeat(X[:, :1], 3, 1))
    output = right(case)
    output[0, channel] = noise(9, 11, seed=5)
    assert "shifted" not in causes(case, output)


def test_noise_after_a_long_cache_is_not_blamed_on_float16():
    shapes = [(1, 4, 1, 64), (1, 1, 8192, 64), (1, 1, 8192, 64)]
    case = node("Attention", *(noise(*shape, dtype="float16", seed=seed) for seed, shape in enumerate(shapes)))
    output = noise(*shapes[0], dtype="float16", seed=5) * np.abs(right(case)).max() / 4
    verdict = verdict_on(case, output)
    assert (verdict.status, verdict.diagnosis) == ("fail", [])


@settings(max_examples=60)
@given(st.sampled_from(list(MISTAKEN)), st.data())
def test_no_cause_is_named_that_misses_even_one_element(cause, data):
    case, computed = MISTAKEN[cause]
    output = right(computed).reshape(right(case).shape)
    output.flat[data.draw(st.integers(0, output.size - 1))] = 1234.5
    found = causes(case, output)
    assert cause not in found or output.size < 3

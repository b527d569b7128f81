"""Fourier transforms and cosine windows: honest algorithms pass, faults fail and are named."""

import numpy as np
import pytest

from opverify.oracle.core.operator import resolve
from opverify.types.candidate import BuiltInSpec
from tests.support import assert_refused, causes_of, f32, node, noise, right, verdict_on

LINE, PAIRS = noise(1, 8, 1), noise(1, 8, 2)
ONE = np.int64(1)


def pairs(numbers):
    return np.stack([numbers.real, numbers.imag], -1).astype(np.float32)


def direct_sum(x, reduces_angles=True):
    """In float32, one term after the other."""
    length = x.size
    total, bins = np.zeros(length, np.complex64), np.arange(length)
    for position, term in enumerate(x):
        steps = bins * position % length if reduces_angles else bins * position
        angle = np.float32(-2 * np.pi) * steps.astype(np.float32) / np.float32(length)
        total += term * (np.cos(angle) + 1j * np.sin(angle))
    return pairs(total)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (node("DFT", f32([[1], [2], [3], [4]])), [[10, 0], [-2, 2], [-2, 0], [-2, -2]]),
        (node("DFT", f32([[1], [2], [3]]), np.int64(2)), [[3, 0], [-1, 0]]),
        (node("DFT", f32([[0], [1]]), np.int64(4), onesided=1), [[1, 0], [0, -1], [-1, 0]]),
        (node("DFT", f32([[0, 0], [0, 4]]), np.int64(4), inverse=1), [[0, 1], [-1, 0], [0, -1], [1, 0]]),
        (node("DFT", f32([[4, 9], [0, 2], [0, 9]]), inverse=1, onesided=1), [[1], [0], [1], [2]]),
        (node("DFT", np.ones((0, 1), np.float32), np.int64(2)), [[0, 0], [0, 0]]),
        (node("STFT", f32([[1, 2, 3, 4]]), np.int64(2), f32([1, 2])), [[[[5, 0], [-3, 0]], [[11, 0], [-5, 0]]]]),
        (node("HannWindow", np.int64(4)), [0, 0.5, 1, 0.5]),
        (node("HammingWindow", np.int64(3), opset=17, periodic=0), [2 / 23, 1, 2 / 23]),
        (node("HammingWindow", np.int64(2)), [0.08, 1]),
        (node("BlackmanWindow", np.int64(4)), [0, 0.34, 1, 0.34]),
    ],
)
def test_values_worked_out_from_the_definition(case, expected, on_kernels):
    np.testing.assert_allclose(right(case), expected, atol=1e-6)
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node("DFT", noise(4, 3)), "inputs[0]", "last axis of 1 or 2"),
        (node("DFT", LINE, np.int64(0)), "inputs[1]", "at least 1"),
        (node("DFT", LINE, None, np.int64(-1)), "inputs[2]", "real and imaginary"),
        (node("DFT", LINE, opset=17, axis=3), "attributes.axis", "out of range"),
        (node("DFT", PAIRS, onesided=1), "attributes.onesided", "real input"),
        (node("DFT", LINE, onesided=1, inverse=1), "attributes.onesided", "complex input"),
        (node("DFT", noise(1, 2), onesided=1, inverse=1), "inputs[0]", "too short"),
        (node("STFT", PAIRS, ONE), "attributes.onesided", "complex signal"),
        (node("STFT", LINE, np.int64(0)), "inputs[1]", "at least 1"),
        (node("STFT", LINE, ONE, noise(4), np.int64(5)), "inputs[2]", "frame_length is 5"),
        (node("STFT", LINE, ONE, noise(9)), "inputs[0]", "do not fill a frame"),
        (node("HannWindow", np.int64(-1)), "inputs[0]", "negative"),
        (node("HannWindow", ONE, output_datatype=9), "attributes.output_datatype", "not allowed"),
    ],
)
def test_refusals(case, field, cause):
    assert_refused(case, field, cause)


SIGNALS = {
    "noise": lambda length: noise(length),
    "constant": lambda length: np.full(length, 0.1),
    "tone": lambda length: np.cos(np.arange(length) * 0.3),
    "sorted": lambda length: np.linspace(-2, 2, length),
    "square": lambda length: np.where(np.arange(length) < length // 2, 0.7, -0.7),
    "chirp": lambda length: np.cos(np.pi * np.arange(length) ** 2 / length),
    "impulse": lambda length: np.arange(length) == length - 2,
}


@pytest.mark.parametrize("signal", SIGNALS)
def test_a_direct_sum_and_the_fast_transforms_pass(signal, on_kernels):
    x = SIGNALS[signal](1500).astype(np.float32)
    assert verdict_on(node("DFT", x[:, None]), direct_sum(x)).status == "pass"
    for length in (65_536, 48_000, 50_021):
        x = SIGNALS[signal](length).astype(np.float32)
        assert verdict_on(node("DFT", x[:, None]), pairs(np.fft.fft(x))).status == "pass"
        assert on_kernels(node("DFT", x[:, None]), "baseline").status == "pass"


def test_unreduced_angles_take_a_reading():
    x = noise(1000)
    assert verdict_on(node("DFT", x[:, None]), direct_sum(x, reduces_angles=False)).readings == ["coarse_twiddles"]


@pytest.mark.parametrize(("dtype", "length"), [("float32", 4096), ("float16", 200)])
def test_one_dropped_sample_fails(dtype, length):
    x = np.sign(noise(3, length, 1, dtype=dtype))
    assert verdict_on(node("DFT", x), right(node("DFT", x[:, :-1], np.int64(length)))).status == "fail"


@pytest.mark.parametrize("inverse", [0, 1])
def test_a_twin_shows_a_sample_that_float16_hides(inverse):
    twin = resolve(node("DFT", noise(2, 8000, 1, dtype="float16"), inverse=inverse)).twins().twin(0)
    shorter = node("DFT", twin.inputs[0].numpy()[:, :-1], np.int64(8000), inverse=inverse)
    assert verdict_on(twin, right(twin)).status == "pass"
    assert verdict_on(twin, right(shorter)).status == "fail"


def test_a_nan_must_reach_every_bin_of_its_line_and_no_other_line():
    x = noise(2, 8, 1)
    x[0, 3] = np.nan
    case = node("DFT", x)
    for where, value, status in [((0, 2, 1), 0, "pass"), ((0, 2), 0, "fail"), ((1, 2, 1), np.nan, "fail")]:
        output = right(case)
        output[where] = value
        assert verdict_on(case, output).status == status


def test_the_imaginary_part_of_the_first_bin_has_no_weight():
    case = node("DFT", f32([[2, np.nan], [0, 0]]), inverse=1, onesided=1)
    assert verdict_on(case, f32([[1], [1]])).status == "pass"
    assert verdict_on(case, f32([[np.nan], [1]])).readings == ["non_finite_spreads"]


X, WINDOW, STEP = noise(2, 16, 2), noise(6, seed=1), np.int64(3)
HALF, SPEECH = {"inverse": 1, "onesided": 1}, noise(1, 40, 1)
MISTAKEN = {
    "wrong_direction": (node("DFT", X), lambda: right(node("DFT", X, inverse=1)) * 16),
    "padded_to_power_of_two": (node("DFT", X[:, :13]), lambda: right(node("DFT", X[:, :13], np.int64(16)))[:, :13]),
    "bit_reversal_missing": (node("DFT", X[:, :4]), lambda: right(node("DFT", X[:, [0, 2, 1, 3]]))),
    "imaginary_part_ignored": (node("DFT", X), lambda: right(node("DFT", X[..., :1]))),
    "mirror_misread": (node("DFT", X, **HALF), lambda: right(node("DFT", X, np.int64(30), inverse=1))[..., :1]),
    "window_reversed": (node("STFT", SPEECH, STEP, WINDOW), lambda: right(node("STFT", SPEECH, STEP, WINDOW[::-1]))),
    "frames_misplaced": (
        node("STFT", SPEECH, STEP, WINDOW),
        lambda: right(node("STFT", np.pad(SPEECH, [(0, 0), (3, 0), (0, 0)])[:, :40], STEP, WINDOW)),
    ),
    "wrong_coefficients": (node("HammingWindow", STEP, opset=17), lambda: right(node("HammingWindow", STEP))),
    "wrong_periodic": (node("HannWindow", np.int64(400)), lambda: right(node("HannWindow", np.int64(400), periodic=0))),
}


@pytest.mark.parametrize("cause", MISTAKEN)
def test_the_cause_is_named(cause):
    case, output = MISTAKEN[cause]
    assert causes_of(case, output()) == [cause]


def test_the_kernel_takes_every_short_length_along_an_inner_axis(engine):
    for length in range(1, 20):
        case = node("DFT", noise(2, 9, 3, 2), np.int64(length), ONE, inverse=1, onesided=int(length % 3 == 0))
        assert engine.verify(case, BuiltInSpec(device="baseline")).verdict.status == "pass", length

"""QuantizeLinear and DequantizeLinear: planted faults, what is refused, and blocks."""

import numpy as np
import pytest

from tests.support import assert_refused, f32, node, noise, right, verdict_on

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

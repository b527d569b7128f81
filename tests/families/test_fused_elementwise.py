"""The elementwise operators that fuse several steps, Expm1, Log1p and BitCast."""

import math

import ml_dtypes
import numpy as np
import pytest

from opverify.oracle.core.type_codes import TYPE_CODES
from tests.support import assert_refused, causes_of, f32, node, noise, right, verdict_on

FAST_GELU, BIAS_GELU, BIAS_ADD, BIAS_SPLIT_GELU, GATED_ADD = (
    f"com.microsoft.{name}" for name in ("FastGelu", "BiasGelu", "BiasAdd", "BiasSplitGelu", "GatedAdd")
)
X, BIAS = noise(2, 9, 8), noise(8, seed=1)


def gelu(x):
    return (x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2).astype(x.dtype)


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node(BIAS_GELU, X, noise(4)), "inputs[1]", "shape [8]"),
        (node(BIAS_GELU, f32(1), f32(1)), "inputs[0]", "rank 1"),
        (node(FAST_GELU, X, noise(1, 8)), "inputs[1]", "shape [8]"),
        (node(BIAS_ADD, X, BIAS, noise(9, 8)), "inputs[2]", "like X"),
        (node(BIAS_SPLIT_GELU, noise(1, 2, 3), noise(3)), "inputs[0]", "even"),
        (node("SwiGLU", X, BIAS), "inputs[1]", "like A"),
        (node(GATED_ADD, X, X, noise(9, 1)), "inputs[2]", "shape [2, 9, 1]"),
        (node(GATED_ADD, X, X, X, noise(8, 1)), "inputs[3]", "bfloat16"),
        (node("BitCast", X, to=TYPE_CODES["int16"]), "attributes.to", "16 bits"),
    ],
)
def test_an_invalid_case_is_refused_by_field_and_cause(case, field, cause):
    assert_refused(case, field, cause)


def test_the_second_half_gates_the_first():
    # Gelu is 0 far below 0, and x far above.
    assert right(node(BIAS_SPLIT_GELU, f32([[[1, 2, 30, -30]]]), f32([1, 1, 10, 0]))).round(9).tolist() == [[[80, 0]]]


@pytest.mark.parametrize(("gate", "status"), [(-22, "ambiguous"), (-2, "fail")])
def test_a_gate_that_underflows_turns_an_infinity_into_nan(gate, status):
    case = node(BIAS_SPLIT_GELU, f32([[[np.inf, gate]]]), f32([0, 0]))
    assert verdict_on(case, f32([[[np.nan]]])).status == status


def test_fast_gelu_repeats_a_bias_of_another_length(on_kernels):
    case = node(FAST_GELU, np.full((2, 4), 10, np.float32), f32([1, 2, 3]))
    assert right(case).tolist() == [[11, 12, 13, 11], [12, 13, 11, 12]]
    assert on_kernels(case).status == "pass"


def test_gated_add_rounds_its_product(on_kernels):
    # 1027 * (1 + 3 / 1024) is 1030 + 9 / 1024, and float16 keeps only the 1030.
    case = node(GATED_ADD, np.float16([-1030]), np.float16([1027]), np.float16([1 + 3 / 1024]))
    assert right(case).tolist() == [0]
    assert verdict_on(case, np.float16([9 / 1024])).status != "pass"
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize("terms", [0, 5, 3000])
def test_gated_add_projects_its_gate(terms, on_kernels):
    shapes = [(7, 6), (7, 6), (7, terms), (terms, 1)]
    x, y, gate, weight = (noise(*shape, seed=n).astype(ml_dtypes.bfloat16) for n, shape in enumerate(shapes))
    case = node(GATED_ADD, x, y, gate, (weight / 32).astype(weight.dtype))
    assert on_kernels(case, "baseline").status == "pass"
    assert verdict_on(case, x + y).status == "fail"


@pytest.mark.parametrize(("op", "plain"), [("Expm1", lambda x: np.exp(x) - 1), ("Log1p", lambda x: np.log(1 + x))])
def test_small_results_must_keep_their_digits(op, plain, on_kernels):
    x = np.outer([1, -1], np.geomspace(1e-30, 0.99, 4000)).astype(np.float32)
    assert on_kernels(node(op, x)).status == "pass"
    assert causes_of(node(op, x), plain(x)) == ["precision_lost"]
    switching_late = np.where(np.abs(x) < 1e-4, x, plain(x))
    assert verdict_on(node(op, x), switching_late).readings == ["formula_breaks_down"]


def test_bit_cast_keeps_the_bits():
    assert right(node("BitCast", f32([1, -2]), to=TYPE_CODES["uint32"])).tolist() == [0x3F800000, 0xC0000000]
    assert right(node("BitCast", np.array([-1, 3], ml_dtypes.int4), to=TYPE_CODES["float4_e2m1fn"])).tolist() == [
        -6,
        1.5,
    ]


LEFT, RIGHT = np.split(X + BIAS, 2, -1)
FAULTS = [
    (node(FAST_GELU, X, BIAS), gelu(X + BIAS), "wrong_approximate"),
    (node(BIAS_GELU, X, BIAS), gelu(X) + BIAS, "bias_misapplied"),
    (node(BIAS_GELU, X, BIAS), gelu(X + BIAS[0]), "wrong_broadcast"),
    (node(BIAS_ADD, X, BIAS, X), X + BIAS, "skip_ignored"),
    (node(BIAS_SPLIT_GELU, X, BIAS), gelu(LEFT) * RIGHT, "operands_swapped"),
    (node(BIAS_SPLIT_GELU, X, BIAS), (X + BIAS)[..., ::2] * gelu((X + BIAS)[..., 1::2]), "wrong_layout"),
    (node("SwiGLU", LEFT, RIGHT), RIGHT / (1 + np.exp(-LEFT)), "wrong_activation"),
    (node("SwiGLU", LEFT, RIGHT), LEFT * RIGHT / (1 + np.exp(-RIGHT)), "operands_swapped"),
    (node("com.microsoft.QuickGelu", X, alpha=1.0), X / (1 + np.exp(-1.702 * X)), "alpha_ignored"),
    (node(GATED_ADD, LEFT, RIGHT, X[..., :1]), RIGHT + LEFT * X[..., :1], "operands_swapped"),
    (node("BitCast", 9 * X, to=TYPE_CODES["int32"]), (9 * X).astype(np.int32), "wrong_operator"),
]


@pytest.mark.parametrize(("case", "output", "cause"), FAULTS, ids=[f"{case.op} {cause}" for case, _, cause in FAULTS])
def test_a_fault_is_named(case, output, cause):
    assert causes_of(case, output) == [cause]

"""Products with an activation or a transpose built in: values, bounds, twins and diagnoses."""

import numpy as np
import pytest

from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.diagnosis import diagnose
from tests.support import assert_refused, f32, node, noise, right, verdict_on

CONV, GEMM, MATMUL, GELU = (f"com.microsoft.{op}" for op in ("FusedConv", "FusedGemm", "FusedMatMul", "GemmFastGelu"))
SUMS = f32([-7, -2, -0.5, 0, 0.25, 1.5, 8])


def through_conv(sums, **attributes):
    return node(CONV, f32([[sums]]), f32([[[1]]]), **attributes)


def causes(case, output):
    return [finding.cause for finding in diagnose(resolve(case), [output])]


@pytest.mark.parametrize(
    ("name", "parameters", "alone"),
    [
        ("HardSwish", None, node("HardSwish", SUMS)),
        ("Erf", None, node("Erf", SUMS)),
        ("Softplus", None, node("Softplus", SUMS)),
        ("Elu", [2.0], node("Elu", SUMS, alpha=2.0)),
        ("ThresholdedRelu", None, node("ThresholdedRelu", SUMS)),
        ("Gelu", None, node("Gelu", SUMS)),
        ("Gelu", [1.0], node("Gelu", SUMS, approximate="tanh")),
        ("FastGelu", None, node("Gelu", SUMS, approximate="tanh")),
        ("Silu", None, node("Swish", SUMS)),
        ("QuickGelu", None, node("Swish", SUMS, alpha=1.702)),
        ("Clip", [-1.0, np.inf], node("Clip", SUMS, f32(-1))),
    ],
)
def test_an_activation_is_that_of_its_own_operator(name, parameters, alone, on_kernels):
    case = through_conv(SUMS, activation=name, **({"activation_params": parameters} if parameters else {}))
    np.testing.assert_allclose(right(case).ravel(), right(alone), rtol=1e-6)
    assert on_kernels(case, "baseline").status == "pass"


def test_z_is_added_before_the_activation():
    case = node(CONV, f32([[[1, 2]]]), f32([[[3]]]), None, f32([[[-5, -5]]]), activation="Relu")
    assert right(case).tolist() == [[[0, 1]]]


def test_the_stack_may_lie_between_rows_and_columns():
    a, b = noise(5, 2, 3, 4), noise(6, 2, 3, 5, seed=1)
    case = node(MATMUL, a, b, transA=1, transB=1, transBatchA=1, transBatchB=1, alpha=0.5)
    assert verdict_on(case, 0.5 * np.einsum("kabm,nabk->abmn", a, b)).status == "pass"


def test_a_saturated_activation_does_not_inherit_the_error_of_a_huge_sum():
    case = node(GEMM, f32([[3e9, 1e9]]), f32([[1], [1]]), activation="Sigmoid")
    assert verdict_on(case, f32([[1]])).status == "pass"
    assert verdict_on(case, f32([[0.9999]])).status == "fail"


def test_a_sum_that_cancels_may_land_on_either_side_of_a_jump():
    case = node(GEMM, f32([[1e8, 1.5, -1e8]]), f32([[1], [1], [1]]), activation="ThresholdedRelu", activation_alpha=1.0)
    assert [verdict_on(case, f32([[y]])).status for y in (0, 1.5, 500)] == ["pass", "pass", "fail"]


def test_leaning_roundings_may_carry_a_sum_off_a_flat_part():
    terms = np.full(50_000, 0.1, np.float32)
    exact, in_order = terms.sum(dtype=float), np.cumsum(terms)[-1]
    sign, middle = np.sign(in_order - exact), np.float32((exact + in_order) / 2)
    case = node(GEMM, terms[None], np.full((len(terms), 1), sign, np.float32), f32([-sign * middle]), activation="Relu")
    assert right(case).tolist() == [[0]]
    assert verdict_on(case, f32([[sign * (in_order - middle)]])).status == "pass"


def test_readings_about_sums_that_are_not_finite():
    relu, gelu = through_conv([np.nan], activation="Relu"), through_conv([-np.inf], activation="Gelu")
    assert verdict_on(relu, f32([[[0]]])).readings == ["nan_ignored"]
    assert verdict_on(gelu, f32([[[0]]])).readings == ["limit_at_infinity"]
    assert verdict_on(relu, f32([[[1]]])).status == "fail"
    assert verdict_on(through_conv([np.inf], activation="Sigmoid"), f32([[[0]]])).status == "fail"


@pytest.mark.parametrize(("name", "function"), [("Relu", lambda x: np.maximum(x, 0)), ("Tanh", np.tanh)])
def test_twins_show_a_dropped_term_through_the_activation(name, function):
    case = node(GEMM, noise(8, 2048, dtype="float16"), noise(2048, 256, dtype="float16"), activation=name)
    twin = resolve(case).twins().twin(0)
    a, b = (f32(each.numpy()) for each in twin.inputs)
    assert verdict_on(twin, np.float16(function(a @ b))).status == "pass"
    assert verdict_on(twin, np.float16(function(a[:, :-1] @ b[:-1]))).status == "fail"


def test_faults_are_named_through_the_activation():
    a, b, c = noise(24, 100), noise(100, 16, seed=1) / 10, noise(16, seed=2)
    case = node(GEMM, a, b, c, activation="Relu")
    assert causes(case, np.maximum(a[:, :96] @ b[:96] + c, 0)) == ["terms_dropped"]
    assert causes(case, np.maximum(a @ b, 0) + c) == ["activation_too_early"]
    assert causes(case, np.maximum(a @ b + 2 * c, 0)) == ["bias_scaled"]
    assert causes(case, a @ b + c) == ["activation_ignored"]
    assert causes(node(GEMM, a, b, c, activation="Tanh"), np.tanh(a[:, 1:] @ b[1:] + c)) == ["terms_dropped"]


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (through_conv(SUMS, activation="Softmax"), "attributes.activation", "Softmax"),
        (through_conv(SUMS, activation="Clip"), "attributes.activation_params", "both"),
        (through_conv(SUMS, activation="Elu", activation_params=[1.0, 2.0]), "attributes.activation_params", "takes 1"),
        (node(CONV, noise(1, 1, 3), noise(1, 1, 2), None, noise(1, 1, 3)), "inputs[3]", "output's shape"),
        (node(GEMM, noise(1, 1), noise(1, 1), activation="ScaledTanh"), "attributes.activation", "both"),
        (node(GELU, noise(2, 3), noise(3, 4), noise(3)), "inputs[2]", "[4]"),
        (node(GELU, noise(2, 3), noise(3)), "inputs[1]", "rank 2"),
        (node(MATMUL, noise(2, 2, 2), noise(2, 2), transBatchA=1), "attributes.transBatchA", "one rank"),
        (node(MATMUL, noise(2, 3), noise(3, 4), transA=1), "inputs[1]", "2 columns"),
    ],
)
def test_refusals(case, field, cause):
    assert_refused(case, field, cause)

"""Quantised products: exact sums, where a level may differ, and the faults that are named."""

import numpy as np
import pytest

from benchmarks.planted import NUMPY_FAULTS
from benchmarks.planted.ordinary import ordinary_case
from opverify.client.callables import call
from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.diagnosis import diagnose
from opverify.oracle.ops.integer_products.exact import integer_matmul
from opverify.types.device import Device
from tests.support import assert_refused, f32, node, noise, right, verdict_on

ONE, ZERO = f32(1), np.uint8(0)
PLANTED = [fault for fault in NUMPY_FAULTS if fault.op in ("MatMulInteger", "QLinearMatMul", "QLinearConv")]


def u8(values):
    return np.array(values, np.uint8)


def levels(*shape, dtype="uint8", seed=0):
    return noise(*shape, dtype=dtype, seed=seed)


def scaled(a, b, scale, y_zero=ZERO):
    return node("QLinearMatMul", u8(a), ONE, ZERO, u8(b), scale, ZERO, np.ones_like(scale), y_zero)


@pytest.mark.parametrize("terms", [1, 258, 259, 5000])
def test_sums_are_exact_on_both_sides_of_float32s_last_integer(terms):
    a, b = np.full((2, 3, terms), 255, np.uint8), np.full((terms, 4), -128, np.int8)
    expected = np.full((2, 3, 4), -255 * 255 * terms)
    np.testing.assert_array_equal(right(node("MatMulInteger", a, b, ZERO, np.int8(127))), expected)
    np.testing.assert_array_equal(integer_matmul(a, 0, b, np.int8(127)), expected)


def test_the_shared_product_broadcasts_stacks_and_zero_points():
    a, b, zeros = levels(2, 1, 3, 70), levels(4, 70, 5, dtype="int8"), levels(4, 1, 5, dtype="int8", seed=1)
    expected = (a.astype(np.int64) - 9) @ (b.astype(np.int64) - zeros)
    np.testing.assert_array_equal(integer_matmul(a, u8(9), b, zeros), expected)


def test_a_list_of_zero_points_runs_along_the_rows():
    case = node("MatMulInteger", u8([[5, 6], [7, 8]]), u8([[1, 2], [3, 4]]), u8([5, 0]), u8([1, 2]))
    assert right(case).tolist() == [[2, 2], [16, 16]]


def test_the_padding_holds_the_zero_point():
    assert right(node("ConvInteger", u8([[[7]]]), u8([[[1, 2]]]), u8(4), pads=[1, 1])).tolist() == [[[6, 3]]]


def test_a_sum_wraps_around_in_32_bits(on_kernels):
    a = np.full((1, 40_000), 255, np.uint8)
    assert right(node("MatMulInteger", a, a.T)).tolist() == [[255 * 255 * 40_000 - 2**32]]
    case = scaled(a, a.T, f32(2.0**-25), u8(100))
    assert on_kernels(case).status == "pass"
    assert verdict_on(case, u8([[178]])).readings == ["wide_accumulator"]


def test_an_exact_tie_goes_to_even_before_the_zero_point_is_added():
    case = scaled([[1], [3], [5]], [[1]], f32(0.5), u8(1))
    assert right(case).tolist() == [[1], [3], [3]]
    assert verdict_on(case, u8([[2], [3], [3]])).status == "fail"


def test_a_level_may_differ_only_where_float32_could_tip_it():
    case = scaled([[5], [25], [26]], [[1]], f32(0.1))
    assert {verdict_on(case, u8(y)).status for y in ([[0], [2], [3]], [[1], [3], [3]])} == {"pass"}
    assert {verdict_on(case, u8(y)).status for y in ([[2], [3], [3]], [[1], [3], [2]])} == {"fail"}


def test_few_levels_of_a_layer_have_a_choice():
    (answer,) = resolve(ordinary_case("QLinearMatMul", "uint8")).answers()
    low, high = answer.block(tuple(slice(0, length) for length in answer.type.shape), True).span
    assert np.mean(low != high) < 3e-4


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: f"{fault.op}: {fault.name}")
def test_planted_faults_are_named(fault):
    is_conv = fault.op == "QLinearConv"
    x, w = (
        levels(*((2, 3, 6, 5) if is_conv else (40, 27))),
        levels(*((8, 3, 3, 3) if is_conv else (27, 8)), dtype="int8"),
    )
    x_zero, w_zero, w_scale = u8(120), np.arange(-3, 5, dtype=np.int8), f32(2.0 ** (np.arange(8) % 2 - 8))
    if fault.name == "ties go up":
        x, w, w_scale = x % 4 + x_zero, w % 4, w_scale * 64
    inputs = (
        [x, w, x_zero, w_zero] if fault.op == "MatMulInteger" else [x, ONE, x_zero, w, w_scale, w_zero, ONE, u8(130)]
    )
    case = node(fault.op, *inputs, **({"pads": [1] * 4} if is_conv else {}))
    assert verdict_on(case, *call(fault.function(is_faulty=False), case)).status == "pass"
    outputs = call(fault.function(is_faulty=True), case)
    assert verdict_on(case, *outputs).status == "fail"
    assert [finding.cause for finding in diagnose(resolve(case), outputs)] == [fault.cause]


@pytest.mark.parametrize(
    ("case", "core"),
    [
        (node("MatMulInteger", levels(37, 64), levels(64, 44, dtype="int8")), "matrix"),
        (node("MatMulInteger", levels(2, 520), levels(520, 24, dtype="int8"), u8([3, 200])), "thin"),
        (node("MatMulInteger", levels(301, dtype="int8"), levels(301, 3, dtype="int8")), "dot"),
        (node("ConvInteger", levels(1, 8, 65, 64), levels(8, 1, 3, 3), u8(255), group=8, pads=[1] * 4), "stencil"),
        (node("ConvInteger", levels(1, 1, 610) | 128, levels(1, 1, 601) | 128), "matrix"),
    ],
)
def test_kernel_paths(case, core, on_kernels):
    assert core in {each.label for each in build_program(resolve(case), Device(id="baseline", name="baseline")).passes}
    assert on_kernels(case, "baseline").status == "pass"


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node("MatMulInteger", levels(2, 3), levels(3, 4), levels(3)), "inputs[2]", "each row"),
        (node("MatMulInteger", levels(2, 3), levels(3, 4), None, levels(3, 4)), "inputs[3]", "each column"),
        (node("MatMulInteger", levels(3), levels(3, 4), levels(3)), "inputs[2]", "for a vector"),
        (scaled([[1, 2]], [[1, 2]], ONE), "inputs[3]", "1 rows"),
        (scaled([[1]], [[1, 2]], f32([1, 1])), "inputs[6]", "one element"),
        (node("ConvInteger", levels(1, 2, 3), levels(2, 2, 1), levels(2)), "inputs[2]", "one element"),
        (node("ConvInteger", levels(1, 2, 3), levels(3, 2, 1), None, levels(2)), "inputs[3]", "[3]"),
    ],
)
def test_refusals(case, field, cause):
    assert_refused(case, field, cause)

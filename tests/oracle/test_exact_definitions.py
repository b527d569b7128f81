"""The oracle against a slow definition in fractions, and on cases worked out by hand."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opverify import NotCovered
from opverify.oracle.compute import chunks
from opverify.oracle.core.operator import resolve
from opverify.oracle.ops.resampling.filters.simplest_fraction import simplest_fraction
from opverify.types.dtypes import integer_range, round_floats
from tests.oracle import definitions
from tests.support import assert_refused, cases, f32, i64, node, noise, right, verdict_on

FINITE = ["ramp", "random", "negative", "offset", "ties", "wide"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"]


def is_affordable(case):
    operator = resolve(case)
    return operator.outputs[0].size * math.prod(2 * each.reach for each in operator.filters.values()) < 6000


@settings(max_examples=300)
@given(cases("Resize", dtype=["float32", "float64", "float16"], values=FINITE).filter(is_affordable))
def test_resize_of_floats_is_the_definition(case):
    exact = definitions.resize(case).astype(float)
    scale = np.abs(case.inputs[0].numpy().astype(float)).max(initial=1)
    np.testing.assert_allclose(resolve(case).answers()[0].unrounded(), exact, rtol=0, atol=1e-13 * scale, strict=True)


@settings(max_examples=300)
@given(cases("Resize", dtype=INTEGERS).filter(is_affordable))
def test_resize_of_integers_is_the_definition_truncated(case):
    low, high = integer_range(case.inputs[0].dtype)
    exact = definitions.resize(case)
    assert right(case).shape == exact.shape
    assert right(case).ravel().tolist() == [min(max(math.trunc(value), low), high) for value in exact.flat]


@pytest.mark.parametrize("op", definitions.EXACT)
def test_the_other_operators_are_their_definitions(op):
    @settings(max_examples=150)
    @given(cases(op))
    def check(case):
        computed, defined = right(case), definitions.EXACT[op](case)
        assert (computed.dtype, computed.shape) == (defined.dtype, defined.shape)
        assert ((computed == defined) | ((computed != computed) & (defined != defined))).all()

    check()


@pytest.mark.parametrize("op", ["Resize", "Pad", "MaxUnpool", "GlobalMaxPool"])
def test_the_size_of_the_chunks_does_not_matter(op, monkeypatch):
    @settings(max_examples=40)
    @given(cases(op, values=FINITE))
    def check(case):
        whole = resolve(case).answers()[0].unrounded()
        with monkeypatch.context() as patch:
            patch.setattr(chunks, "_SMALLEST_CHUNK", 7)
            patch.setattr(chunks, "_LARGEST_CHUNK", 7)
            pieces = resolve(case).answers()[0].unrounded()
            assert verdict_on(case, right(case)).status == "pass"
        scale = np.abs(case.inputs[0].numpy().astype(float)).max(initial=1)
        np.testing.assert_allclose(pieces, whole, rtol=0, atol=1e-13 * scale)

    check()


@given(st.integers(1, 999), st.integers(1, 999))
def test_a_float_stands_for_the_simple_fraction_it_was_made_from(numerator, denominator):
    assert simplest_fraction(float(np.float32(numerator / denominator)), "float32") == Fraction(numerator, denominator)


def test_bfloat16_is_rounded_once():
    just_above_a_tie = np.array([1 + 2.0**-8 + 2.0**-40])
    assert round_floats(just_above_a_tie, "bfloat16") == ml_dtypes.bfloat16(1 + 2.0**-7)


def test_a_flat_integer_image_stays_flat():
    x = np.full((7, 11), 255, np.uint8)
    for attributes in ({"mode": "cubic"}, {"mode": "cubic", "antialias": 1, "exclude_outside": 1}):
        assert (right(node("Resize", x, None, None, i64([997, 3]), **attributes)) == 255).all()


def test_scalars_and_empty_tensors():
    assert right(node("Resize", f32(3), None, f32([]))).shape == ()
    assert right(node("Pad", f32(3), i64([]))) == 3
    assert right(node("Pad", f32([]), i64([1, 1]), f32(7))).tolist() == [7, 7]
    assert right(node("Resize", noise(0, 3), None, f32([2, 2]))).shape == (0, 6)
    assert right(node("GlobalMaxPool", noise(1, 1, 0))).item() == -np.inf


def test_the_oldest_opsets():
    assert right(node("Pad", f32([1]), opset=1, paddings=[1, 0], value=5.0)).tolist() == [5, 1]
    assert right(node("Reshape", noise(4), opset=1, shape=[2, -1])).shape == (2, 2)


X = noise(1, 1, 2, 2)
INVALID = [
    (node("Resise", X), "op", "did you mean 'Resize'"),
    (node("Resize", X, opset=9), "opset", "from opset 10"),
    (node("Resize", X, opset=99), "opset", "outside"),
    (node("Resize", X), "inputs[2]", "exactly one of scales and sizes"),
    (node("Resize", X, None, f32([1, 1, 2, 2]), i64([1, 1, 4, 4])), "inputs[2]", "exactly one"),
    (node("Resize", X, None, f32([2, 2])), "inputs[2]", "each of 4 axes"),
    (node("Resize", X, None, f32([1, 1, 0, 2])), "inputs[2]", "above 0"),
    (node("Resize", X, None, f32([1, 1, np.nan, 2])), "inputs[2]", "finite"),
    (node("Resize", X, None, i64([1, 1, 2, 2])), "inputs[2]", "int64 is not allowed"),
    (node("Resize", X, None, None, i64([1, 1, -1, 2])), "inputs[3]", "negative"),
    (node("Resize", noise(0), None, None, i64([2])), "inputs[3]", "empty axis"),
    (node("Resize", X, None, f32([2]), mode="bilinear", axes=[3]), "attributes.mode", "did you mean 'linear'"),
    (node("Resize", X, None, f32([2]), antialiass=1), "attributes", "did you mean 'antialias'"),
    (node("Resize", X, None, f32([2]), opset=13, axes=[3]), "attributes", "it has at opset 18"),
    (node("Resize", X, None, f32([2, 2]), axes=[3, -1]), "attributes.axes", "repeated"),
    (node("Resize", X, None, f32([2]), axes=[4]), "attributes.axes", "out of range"),
    (node("Resize", X, None, f32([2]), axes=[3], antialias=2), "attributes.antialias", "0 or 1"),
    (node("Resize", X, None, f32([2]), axes=3), "attributes.axes", "expected a list"),
    (
        node("Resize", X, None, f32([2]), axes=[3], coordinate_transformation_mode="tf_crop_and_resize"),
        "inputs[1]",
        "needs 2",
    ),
    (node("Pad", X), "inputs[1]", "requires this input"),
    (node("Pad", X, pads=[0] * 8), "attributes", "input 1 of Pad"),
    (node("Pad", X, i64([1, 1])), "inputs[1]", "needs 8 entries"),
    (node("Pad", f32([1]), i64([-1, -1])), "inputs[1]", "remove more"),
    (node("Pad", f32([]), i64([1, 1]), mode="edge"), "inputs[1]", "an element to repeat"),
    (node("Pad", f32([1]), i64([1, 1]), opset=18, mode="wrap"), "attributes.mode", "at this opset"),
    (node("Pad", f32([1]), i64([1, 1]), np.float16(1)), "inputs[2]", "must be float32"),
    (node("Reshape", X, i64([3])), "inputs[1]", "does not fit"),
    (node("Reshape", X, i64([-1, -1])), "inputs[1]", "one -1"),
    (node("Reshape", noise(0, 2), i64([0, -1]), allowzero=1), "inputs[1]", "cannot be inferred"),
    (node("Reshape", noise(4), i64([4, 0])), "inputs[1]", "a 0 copies"),
    (node("Reshape", X, i64([4]), X), "inputs", "at most 2"),
    (node("MaxUnpool", X, i64([0])), "attributes.kernel_shape", "requires"),
    (node("MaxUnpool", X, i64([0]), kernel_shape=[2, 2]), "inputs[1]", "X's shape"),
    (node("GlobalMaxPool", noise(3)), "inputs[0]", "batch and channel"),
]


@pytest.mark.parametrize(("case", "field", "cause"), INVALID)
def test_an_invalid_case_names_the_field_and_the_cause(case, field, cause):
    assert_refused(case, field, cause)


@pytest.mark.parametrize("op", ["TfIdfVectorizer", "com.microsoft.BeamSearch"])
def test_an_operator_without_an_oracle_is_not_covered(op):
    with pytest.raises(NotCovered):
        resolve(node(op, X))

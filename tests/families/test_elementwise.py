"""Elementwise operators: what their bounds catch and let pass, what is refused, and the kernel's paths."""

import math
import operator

import numpy as np
import pytest

from opverify import NotCovered
from opverify.oracle.core.operator import resolve
from opverify.oracle.core.type_codes import TYPE_CODES
from opverify.types.dtypes import NUMPY_DTYPES, float_info, integer_range, is_float, round_floats
from tests.support import assert_refused, f32, i64, node, noise, right, verdict_on


def through_float16(x):
    return x.astype(np.float16).astype(np.float32)


def tanh_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def fitted_erf(x, p, *coefficients):
    t = 1 / (1 + p * np.abs(x))
    return np.sign(x) * (1 - np.polyval(f32([*coefficients[::-1], 0]), t) * np.exp(-x * x))


def five_term_erf(x):
    return fitted_erf(x, 0.3275911, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


# The operator, an honest float32 version, and a version with a subtle fault.
VERSIONS = [
    ("Exp", lambda x: np.exp2(x * f32(math.log2(math.e))), lambda x: np.exp2(x * f32(1.44269))),
    ("Erf", five_term_erf, lambda x: fitted_erf(x, 0.47047, 0.3480242, -0.0958798, 0.7478556)),
    ("Gelu", lambda x: x * (1 + five_term_erf(x * math.sqrt(0.5))) / 2, tanh_gelu),
    ("Sigmoid", lambda x: 0.5 + np.tanh(x / 2) / 2, lambda x: 1 / (1 + np.exp(-np.clip(x, -10, 10)))),
    ("Tanh", lambda x: 1 - 2 / (np.exp(2 * x) + 1), lambda x: np.tanh(np.clip(x, -5, 5))),
    ("Softplus", lambda x: np.log(np.exp(x) + 1), lambda x: np.where(x > 8, x, np.log(np.exp(x) + 1))),
    ("Sinh", lambda x: (np.exp(x) - np.exp(-x)) / 2, lambda x: np.sinh(through_float16(x))),
    ("Sin", lambda x: np.sin(x % f32(2 * math.pi)), lambda x: np.sin(x % f32(6.28))),
    ("Elu", lambda x: np.where(x < 0, np.exp(x) - 1, x), lambda x: np.where(x < 0, np.expm1(x.clip(-9)), x)),
    ("HardSwish", lambda x: x * np.clip(x + 3, 0, 6) / 6, lambda x: x * np.clip(x * 0.16667 + 0.5, 0, 1)),
    ("Mish", lambda x: x * np.tanh(np.log(np.exp(x) + 1)), lambda x: x * through_float16(np.tanh(np.log1p(np.exp(x))))),
    ("Reciprocal", lambda x: 1 / x, lambda x: 1 / (x + 1e-7)),
]


@pytest.mark.parametrize("size", [300, 400_000])
@pytest.mark.parametrize(("op", "honest", "faulty"), VERSIONS, ids=[each[0] for each in VERSIONS])
def test_a_function_in_float32_passes_and_a_subtle_fault_fails(op, honest, faulty, size):
    x = noise(size) * 5
    assert verdict_on(node(op, x), honest(x).astype(np.float32)).status == "pass"
    assert verdict_on(node(op, x), faulty(x).astype(np.float32)).status == "fail"


A, B = noise(64, 96, 96), noise(96, 1, seed=1)
TIES = f32([1, 3, 5, -1])
FAULTS = {
    "broadcast along the wrong axis": (node("Add", A, B), A + B, A + B.T),
    "an operand in float16": (node("Mul", A, B), A * B, A * through_float16(B)),
    "an epsilon in the divisor": (node("Div", A, B), A * (1 / B), A / (B + f32(1e-6))),
    "one term of nine lost": (node("Sum", *[A] * 8, B / 100), A * 8 + B / 100, A * 8),
    "floored integer division": (node("Div", i64([-7]), i64([2])), i64([-3]), i64([-4])),
    "int64 through a float": (node("Add", i64([2**53]), i64([1])), i64([2**53 + 1]), i64([2**53])),
    "an integer power through floats": (node("Pow", i64([3]), f32([2])), i64([9]), i64([8])),
    "a negative base": (node("Pow", f32([-2]), f32([3])), f32([-8]), f32([np.nan])),
    "tanh overflows": (node("Tanh", f32([100])), f32([1]), f32([np.nan])),
    "softplus overflows": (node("Softplus", f32([100])), f32([100]), f32([np.inf])),
    "gelu leaks far out": (node("Gelu", f32([-1e6])), f32([0]), f32([-0.03])),
    "halves round away": (node("Round", TIES / 2), f32([0, 2, 2, 0]), f32([1, 2, 3, -1])),
    "a cast rounds": (node("CastLike", f32([2.7]), i64(0)), i64([2]), i64([3])),
    "NaN equals itself": (node("Equal", f32([np.nan]), f32([np.nan])), [False], [True]),
}


@pytest.mark.parametrize(("case", "honest", "faulty"), FAULTS.values(), ids=FAULTS)
def test_planted_faults_fail(case, honest, faulty):
    assert verdict_on(case, honest).status == "pass"
    assert verdict_on(case, faulty).status == "fail"


@pytest.mark.parametrize(
    ("reading", "case", "output"),
    [
        ("nan_ignored", node("Relu", f32([np.nan, 2])), f32([0, 2])),
        ("nan_ignored", node("Max", f32([np.nan, 2]), f32(1)), f32([1, 2])),
        ("flush_subnormals", node("Log", f32([1e-40, 1])), f32([-np.inf, 0])),
        ("flush_subnormals", node("Greater", f32([1e-40, 1]), f32(0)), np.array([False, True])),
        ("limit_at_infinity", node("Softsign", f32([-np.inf, 1])), f32([-1, 0.5])),
        ("undefined_result", node("Div", i64([5, 6]), i64([0, 3])), i64([-1, 2])),
        ("open_ended_clip", node("Clip", f32([np.inf, -1]), f32(0)), f32([np.inf, 0])),
        ("rounded_quotient", node("Mod", f32([1, 5]), f32([0.1, 3]), fmod=1), f32([0, 2])),
        ("fractional_bias", node("Shrink", i64([5, 0]), bias=1.5), i64([3, 0])),
    ],
)
def test_a_reading_excuses_only_the_elements_that_it_concerns(reading, case, output):
    verdict = verdict_on(case, output)
    assert (verdict.status, verdict.readings) == ("ambiguous", [reading])
    spoilt = output.copy()
    spoilt[1] = 7 * (output[1] == 0)
    assert verdict_on(case, spoilt).status == "fail"


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node("Add", noise(2, 3), noise(2)), "inputs[1]", "does not broadcast"),
        (node("Where", np.ones(3, bool), noise(3), noise(0)), "inputs[2]", "does not broadcast"),
        (node("Sum", noise(3), noise(1), opset=7), "inputs[1]", "from opset 8"),
        (node("PRelu", noise(3), noise(2, 3)), "inputs[1]", "broadcast to X"),
        (node("Add", noise(1 << 16, 1), noise(1 << 16)), "output", "above the limit"),
        (node("Mod", noise(2), noise(2), opset=13), "attributes.fmod", "must be 1"),
        (node("Celu", noise(2), alpha=0), "attributes.alpha", "must not be 0"),
        (node("Gelu", noise(2), approximate="fast"), "attributes.approximate", "fast"),
        (node("BitShift", i64([1]), i64([1]), direction="UP"), "attributes.direction", "UP"),
        (node("Shrink", np.int8([1]), bias="NaN"), "attributes.bias", "does not fit"),
        (node("Clip", noise(2), noise(2)), "inputs[1]", "one element"),
        (node("Cast", noise(2), to=999), "attributes.to", "not the number"),
        (node("Cast", noise(2), to=TYPE_CODES["bfloat16"], opset=9), "attributes.to", "not allowed"),
    ],
)
def test_an_invalid_case_is_refused_by_field_and_cause(case, field, cause):
    assert_refused(case, field, cause)


def test_a_cast_to_text_is_not_covered():
    with pytest.raises(NotCovered):
        resolve(node("Cast", noise(2), to=8))


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int64"])
@pytest.mark.parametrize(
    "shapes",
    [
        pytest.param([(37,), ()], id="flat and scalar"),
        pytest.param([(3, 1), (1, 32)], id="shared and vector"),
        pytest.param([(3, 12), (12,)], id="fewer lanes"),
        pytest.param([(3, 1, 2, 1, 3), (2, 1, 5, 1)], id="across rows"),
    ],
)
def test_every_way_to_read_an_operand(shapes, dtype, on_kernels):
    operands = [noise(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    assert on_kernels(node("Sub", *operands), "baseline").status == "pass"


@pytest.mark.parametrize("count", [1, 4, 5, 7, 8, 11])
def test_many_operands_take_several_passes(count, on_kernels):
    operands = [noise(*[(5, 3), (3,), (5, 1)][seed % 3], dtype="float16", seed=seed) for seed in range(count)]
    assert on_kernels(node("Mean", *operands), "baseline").status == "pass"


def every_magnitude(dtype, seed=0):
    """Random bits, which for floats cover all exponents; and for integers, every width."""
    if dtype == "bool":
        return np.array([True, False])
    itemsize = NUMPY_DTYPES[dtype].itemsize
    bits = noise(3000, dtype=f"u{itemsize}", seed=seed).view(NUMPY_DTYPES[dtype])
    if not is_float(dtype):
        shifts = np.random.default_rng(seed).integers(0, 8 * itemsize, bits.size).astype(dtype)
        return np.concatenate([bits >> shifts, np.array(integer_range(dtype), dtype)])
    powers = np.outer(2.0 ** np.arange(-160, 130), [1, -1, 1 + 2**-24, 1 + 3 * 2**-24, 1 - 2**-25]).ravel()
    ends = [np.nan, np.inf, -np.inf, 0, 65519, 65520, float(float_info(dtype).max)]
    return np.concatenate([bits, round_floats(np.concatenate([powers, ends]), dtype)])


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "int8", "uint32", "int64", "uint64", "bool"])
def test_casts_hold_at_every_magnitude(source, on_kernels):
    for target in ("float16", "bfloat16", "float32", "float64", "int16", "int32", "int64", "uint64", "bool"):
        verdict = on_kernels(node("Cast", every_magnitude(source), to=TYPE_CODES[target]))
        assert verdict.status == "pass", (target, verdict.message)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize(
    ("op", "exact"),
    [
        ("Mul", operator.mul),
        ("Div", lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)),
        ("Mod", operator.mod),
        ("Min", min),
    ],
)
def test_64_bit_arithmetic_is_that_of_python_integers(op, exact, dtype, on_kernels):
    a, b = every_magnitude(dtype), every_magnitude(dtype, seed=1) | 2
    case = node(op, a, b)
    assert right(case).view(np.uint64).tolist() == [each % 2**64 for each in map(exact, a.tolist(), b.tolist())]
    assert on_kernels(case).status == "pass"


FUNCTIONS = (
    "Reciprocal Sqrt Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Floor Round "
    "Elu Selu Celu Sigmoid HardSigmoid HardSwish Softplus Softsign Gelu Mish Swish Div Mod Pow"
)


@pytest.mark.parametrize("op", FUNCTIONS.split())
def test_functions_hold_at_every_magnitude(op, on_kernels):
    x = np.concatenate([every_magnitude("float32"), noise(3000), noise(3000) * 30, 1 + noise(500) / 100])
    operands = [x, np.random.default_rng(0).permutation(x)] if op in ("Div", "Mod", "Pow") else [x]
    verdict = on_kernels(node(op, *operands))
    assert verdict.status == "pass" or verdict.readings == ["flush_subnormals"], verdict.message


@pytest.mark.parametrize("exponent", [0.5, [0.5], [0.5, 0.5]])
def test_minus_infinity_to_the_half_is_infinity_whatever_the_exponents_shape(exponent):
    assert right(node("Pow", f32([-np.inf, 4]), f32(exponent))).tolist() == [np.inf, 2]

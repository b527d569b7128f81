"""Elementwise operators: each is a formula for map.wgsl, whose operands are a, b, c and d."""

from collections.abc import Mapping, Sequence

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Scalar
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import OPERAND_NAMES, Operand, apply, as_bits
from opverify.gpu.kernels.elementwise.narrowing import narrowed
from opverify.oracle.ops.elementwise.activations import Activation, PRelu, Shrink
from opverify.oracle.ops.elementwise.arithmetic import AddSubMul, Div, MinOrMax, Mod, Pow, SumOrMean, Variadic
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.oracle.ops.elementwise.bit_cast import BitCast
from opverify.oracle.ops.elementwise.cast import Cast
from opverify.oracle.ops.elementwise.logic import BitShift, Classify, Logic
from opverify.oracle.ops.elementwise.near_zero import NearZero
from opverify.oracle.ops.elementwise.unary import ExactFunction, Function
from opverify.oracle.ops.elementwise.where_clip import Clip, Where
from opverify.types.dtypes import Array, is_float

# The templates that hold the functions which the formulas call.
_NUMBERS = ("floats", "numbers")
FUNCTIONS = (*_NUMBERS, "functions")

_ROUNDINGS = {
    "Floor": "select(a, floor(a), is_finite(a))",
    "Ceil": "select(a, ceil(a), is_finite(a))",
    "Round": "select(a, round(a), is_finite(a))",
}
_FORMULAS = {
    "Abs": "absolute(a)",
    "Neg": "negate(a)",
    "Sign": "signum(a)",
    "Not": "a ^ 1u",
    "BitwiseNot": "~a",
    "Relu": "select(a, Number(), is_negative(a))",
    "PRelu": "select(a, multiply(a, b), is_negative(a))",
    "Add": "add(a, b)",
    "Sub": "subtract(a, b)",
    "Mul": "multiply(a, b)",
    "Div": "divide(a, b)",
    "Equal": "u32(equal(a, b))",
    "Less": "u32(less(a, b))",
    "LessOrEqual": "u32(at_most(a, b))",
    "Greater": "u32(less(b, a))",
    "GreaterOrEqual": "u32(at_most(b, a))",
    "And": "a & b",
    "Or": "a | b",
    "Xor": "a ^ b",
    "BitwiseAnd": "a & b",
    "BitwiseOr": "a | b",
    "BitwiseXor": "a ^ b",
    **_ROUNDINGS,
}
_FLOAT_FORMULAS = {
    "Reciprocal": "quotient(1.0, a)",
    "Sqrt": "square_root(a)",
    "Exp": "exponential(a)",
    "Log": "logarithm(a)",
    "Expm1": "exponential_less_one(a)",
    "Log1p": "logarithm_of_one_plus(a)",
    "Sin": "sine(a)",
    "Cos": "cosine(a)",
    "Tan": "tangent(a)",
    "Asin": "arcsine(a)",
    "Acos": "arccosine(a)",
    "Atan": "arctangent(a)",
    "Sinh": "hyperbolic_sine(a)",
    "Cosh": "hyperbolic_cosine(a)",
    "Tanh": "hyperbolic_tangent(a)",
    "Asinh": "area_sine(a)",
    "Acosh": "area_cosine(a)",
    "Atanh": "area_tangent(a)",
    "Erf": "error_function(a)",
    "LeakyRelu": "select(a, p.alpha * a, is_negative(a))",
    "Elu": "select(a, p.alpha * exponential_less_one(a), is_negative(a))",
    "Selu": "p.gamma * select(a, p.alpha * exponential_less_one(a), is_negative(a))",
    "Celu": "select(a, p.alpha * exponential_less_one(a / p.alpha), is_negative(a))",
    "ThresholdedRelu": "select(0.0, a, less(p.alpha, a))",
    "Sigmoid": "sigmoid(a)",
    "HardSigmoid": "hard_sigmoid(p.alpha * a + p.beta)",
    "HardSwish": "gated(a, hard_sigmoid(a * (1.0 / 6.0) + 0.5))",
    "Softplus": "softplus(a)",
    "Softsign": "quotient(a, 1.0 + abs(a))",
    "Gelu": "gelu(a)",
    "Mish": "gated(a, hyperbolic_tangent(softplus(a)))",
    "Swish": "swish(a, p.alpha)",
    "com.microsoft.Gelu": "gelu(a)",
    "com.microsoft.QuickGelu": "swish(a, p.alpha)",
}
_IS_INFINITE = "u32(!is_nan(a) & !is_finite(a) & select({positive}, {negative}, is_negative(a)))"
_SHIFTS = {"LEFT": "shift_left(a, b)", "RIGHT": "shift_right(a, b)"}
_SHRINK = "select(select(Number(), subtract(a, d), less(c, a)), add(a, d), less(a, b))"
"""b and c are the thresholds, and d is the bias."""
_COMBINATIONS = {
    1: "a",
    2: "{combine}(a, b)",
    3: "{combine}({combine}(a, b), c)",
    4: "{combine}({combine}({combine}(a, b), c), d)",
}
"""By the number of operands."""


def operands_of(op: Elementwise, build: Builder) -> list[Operand]:
    return [Operand.broadcast(build.input(n), shape, op.outputs[0].shape) for n, shape in enumerate(op.shapes)]


def map_operands(
    op: Elementwise, build: Builder, formula: str, libraries: Sequence[str] = _NUMBERS, constants: Sequence[Array] = ()
) -> None:
    """`constants` follow the operands, and float attributes are uniforms."""
    shape = op.outputs[0].shape
    operands = operands_of(op, build) + [Operand.constant(build, each, shape) for each in constants]
    uniforms: dict[str, Scalar] = {name: v for name, v in op.node.attributes.items() if isinstance(v, float)}
    apply(build, formula, operands, build.output(), shape, uniforms, libraries)


@kernel(ExactFunction, Logic, note="Floor, Ceil and Round take no float64")
def exact(op: Elementwise, build: Builder) -> None:
    if op.node.op in _ROUNDINGS and op.dtype == "float64":
        raise Unsupported(f"the built-in {op.node.op} kernel does not take float64, which WGSL lacks")
    map_operands(op, build, _FORMULAS[op.node.op])


@kernel(AddSubMul, Div, PRelu, without=["float64"])
def arithmetic(op: Elementwise, build: Builder) -> None:
    map_operands(op, build, _FORMULAS[op.node.op])


def unary_formula(name: str, attributes: Mapping[str, object]) -> str:
    """That of an ONNX operator on one float. It calls FUNCTIONS, and reads float attributes as uniforms."""
    return "tanh_gelu(a)" if attributes.get("approximate") == "tanh" else (_FORMULAS | _FLOAT_FORMULAS)[name]


@kernel(Function, NearZero, Activation, without=["float64"])
def float_function(op: Elementwise, build: Builder) -> None:
    if not is_float(op.dtype):
        raise Unsupported(f"the built-in {op.node.op} kernel takes only floats")
    map_operands(op, build, unary_formula(op.node.op, op.node.attributes), FUNCTIONS)


@kernel(Classify)
def classify(op: Classify, build: Builder) -> None:
    if op.node.op == "IsNaN":
        map_operands(op, build, "u32(is_nan(a))")
    else:
        map_operands(
            op, build, _IS_INFINITE.format(positive=str(op.positive).lower(), negative=str(op.negative).lower())
        )


@kernel(BitShift)
def bit_shift(op: BitShift, build: Builder) -> None:
    map_operands(op, build, _SHIFTS[op.direction])


@kernel(Mod, without=["float64"])
def mod(op: Mod, build: Builder) -> None:
    map_operands(op, build, "remainder(a, b)" if op.truncates else "modulo(a, b)")


@kernel(Pow, without=["float64"], note="the exponent cannot be float64")
def power(op: Pow, build: Builder) -> None:
    if op.operands[1].dtype == "float64":
        raise Unsupported("the built-in Pow kernel does not take a float64 exponent, which WGSL lacks")
    map_operands(op, build, "raise(a, b)", [*FUNCTIONS, "pow"])


@kernel(Shrink, without=["float64"])
def shrink(op: Shrink, build: Builder) -> None:
    dtype = "float32" if is_float(op.dtype) else op.dtype
    map_operands(op, build, _SHRINK, constants=[np.array(number, dtype) for number in (op.below, op.above, op.bias)])


@kernel(Clip)
def clip(op: Clip, build: Builder) -> None:
    map_operands(op, build, "smaller(larger(a, b), c)", constants=[op.low, op.high])


@kernel(Cast, note="not from float64 to integers of 2 or 4 bits")
def cast(op: Cast, build: Builder) -> None:
    if op.narrowing:
        map_operands(op, build, narrowed("convert(a)", op.narrowing), ["floats", "cast", "narrowing"])
    elif op.rounds_to_integer:
        if op.operands[0].dtype == "float64":
            raise Unsupported(f"the built-in {op.node.op} kernel does not round float64, which WGSL lacks")
        map_operands(op, build, "low_bits(a)", ["floats", "cast"])
    else:
        map_operands(op, build, "convert(a)", ["floats", "cast"])


@kernel(BitCast)
def bit_cast(op: BitCast, build: Builder) -> None:
    x, y = as_bits(build.input()), build.output()
    formula = "u32(a != 0u)" if y.dtype == "bool" else "a"
    apply(build, formula, [Operand(x, (1,))], as_bits(y), (y.size,))


@kernel(Where)
def where(op: Where, build: Builder) -> None:
    operands = [each.as_bits() for each in operands_of(op, build)]
    apply(build, "select(c, b, a != 0u)", operands, as_bits(build.output()), op.outputs[0].shape)


@kernel(MinOrMax)
def min_or_max(op: MinOrMax, build: Builder) -> None:
    _combine_all(op, build, "smaller" if op.node.op == "Min" else "larger", op.dtype)


@kernel(SumOrMean, without=["float64"])
def sum_or_mean(op: SumOrMean, build: Builder) -> None:
    _combine_all(op, build, "add", "float32", averages=op.node.op == "Mean")


def _combine_all(op: Variadic, build: Builder, combine: str, partial_dtype: str, averages: bool = False) -> None:
    """Takes a few operands in each pass, since a device may bind only eight buffers."""
    (output,), pending = op.outputs, operands_of(op, build)
    per_pass, uniforms = len(OPERAND_NAMES), {"share": 1 / len(op.operands)}
    # A pass cannot read the buffer that it writes, so two buffers take turns at holding the partial result.
    early_passes = (len(pending) - 2) // (per_pass - 1)
    partials = [build.scratch(partial_dtype, output.size) for _ in range(min(early_passes, 2))]
    for turn in range(early_passes):
        target = partials[turn % 2]
        formula = _COMBINATIONS[per_pass].format(combine=combine)
        apply(build, formula, pending[:per_pass], target, output.shape, uniforms, _NUMBERS)
        pending = [Operand.broadcast(target, output.shape, output.shape), *pending[per_pass:]]
    formula = _COMBINATIONS[len(pending)].format(combine=combine)
    if averages:
        formula = f"{formula} * p.share"
    apply(build, formula, pending, build.output(), output.shape, uniforms, _NUMBERS)

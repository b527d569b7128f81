"""Elementwise operators: each is a formula for map.wgsl, whose operands are a, b, c and d."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Scalar
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.mapping import NAMES, Operand, apply, as_bits
from opverify.oracle.ops.elementwise.activations import Activation, PRelu, Shrink
from opverify.oracle.ops.elementwise.arithmetic import AddSubMul, Div, MinOrMax, Mod, Pow, SumOrMean, Variadic
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.oracle.ops.elementwise.cast import Cast
from opverify.oracle.ops.elementwise.logic import BitShift, Classify, Logic
from opverify.oracle.ops.elementwise.unary import ExactFunction, Function
from opverify.oracle.ops.elementwise.where_clip import Clip, Where
from opverify.types.dtypes import Array, is_float

_NUMBERS = ("floats", "numbers")
_FUNCTIONS = (*_NUMBERS, "functions")
_CONNECTIVES = {"And": "a & b", "Or": "a | b", "Xor": "a ^ b"}
_ROUNDINGS = {"Floor": "floor(a)", "Ceil": "ceil(a)", "Round": "round(a)"}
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
    **_CONNECTIVES,
    **{f"Bitwise{name}": formula for name, formula in _CONNECTIVES.items()},
    **{name: f"select(a, {formula}, is_finite(a))" for name, formula in _ROUNDINGS.items()},
}
_FLOAT_FORMULAS = {
    "Reciprocal": "quotient(1.0, a)",
    "Sqrt": "square_root(a)",
    "Exp": "exponential(a)",
    "Log": "logarithm(a)",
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
    "Elu": "select(a, p.alpha * (exponential(a) - 1.0), is_negative(a))",
    "Selu": "p.gamma * select(a, p.alpha * (exponential(a) - 1.0), is_negative(a))",
    "Celu": "select(a, p.alpha * (exponential(a / p.alpha) - 1.0), is_negative(a))",
    "ThresholdedRelu": "select(0.0, a, less(p.alpha, a))",
    "Sigmoid": "sigmoid(a)",
    "HardSigmoid": "hard_sigmoid(p.alpha * a + p.beta)",
    "HardSwish": "gated(a, hard_sigmoid(a * (1.0 / 6.0) + 0.5))",
    "Softplus": "softplus(a)",
    "Softsign": "quotient(a, 1.0 + abs(a))",
    "Gelu": "gated(a, normal_cdf(a))",
    "Mish": "gated(a, hyperbolic_tangent(softplus(a)))",
    "Swish": "gated(a, sigmoid(p.alpha * a))",
}
_TANH_GELU = "gated(a, sigmoid(a * (1.5957691216057308 + 0.07135481627260025 * a * a)))"


def _operands(op: Elementwise, build: Builder) -> list[Operand]:
    return [Operand.broadcast(build.input(n), shape, op.outputs[0].shape) for n, shape in enumerate(op.shapes)]


def _map(
    op: Elementwise, build: Builder, formula: str, libraries: Sequence[str] = _NUMBERS, constants: Sequence[Array] = ()
) -> None:
    """`constants` follow the operands, and float attributes are uniforms."""
    shape = op.outputs[0].shape
    operands = _operands(op, build) + [Operand.constant(build, each, shape) for each in constants]
    uniforms: dict[str, Scalar] = {name: v for name, v in op.node.attributes.items() if isinstance(v, float)}
    apply(build, formula, operands, build.output(), shape, uniforms, libraries)


@kernel(ExactFunction, Logic, note="Floor, Ceil and Round take no float64")
def exact(op: Elementwise, build: Builder) -> None:
    if op.node.op in _ROUNDINGS and op.dtype == "float64":
        raise Unsupported(f"the built-in {op.node.op} kernel does not take float64, which WGSL lacks")
    _map(op, build, _FORMULAS[op.node.op])


@kernel(AddSubMul, Div, PRelu, without=["float64"])
def arithmetic(op: Elementwise, build: Builder) -> None:
    _map(op, build, _FORMULAS[op.node.op])


@kernel(Function, Activation, without=["float64"])
def function(op: Elementwise, build: Builder) -> None:
    if not is_float(op.dtype):
        raise Unsupported(f"the built-in {op.node.op} kernel takes only floats")
    is_tanh_gelu = op.node.attributes.get("approximate") == "tanh"
    _map(op, build, _TANH_GELU if is_tanh_gelu else _FLOAT_FORMULAS[op.node.op], _FUNCTIONS)


@kernel(Classify)
def classify(op: Classify, build: Builder) -> None:
    wanted = f"select({op.positive}, {op.negative}, is_negative(a))".lower()
    _map(op, build, "u32(is_nan(a))" if op.node.op == "IsNaN" else f"u32(!is_nan(a) & !is_finite(a) & {wanted})")


@kernel(BitShift)
def bit_shift(op: BitShift, build: Builder) -> None:
    _map(op, build, f"shift_{op.direction.lower()}(a, b)")


@kernel(Mod, without=["float64"])
def mod(op: Mod, build: Builder) -> None:
    _map(op, build, "remainder(a, b)" if op.truncates else "modulo(a, b)")


@kernel(Pow, without=["float64"], note="the exponent cannot be float64")
def power(op: Pow, build: Builder) -> None:
    if op.operands[1].dtype == "float64":
        raise Unsupported("the built-in Pow kernel does not take a float64 exponent, which WGSL lacks")
    _map(op, build, "raise(a, b)", [*_FUNCTIONS, "pow"])


@kernel(Shrink, without=["float64"])
def shrink(op: Shrink, build: Builder) -> None:
    constants = [np.array(n, "float32" if is_float(op.dtype) else op.dtype) for n in (op.below, op.above, op.bias)]
    _map(op, build, "select(select(Number(), subtract(a, d), less(c, a)), add(a, d), less(a, b))", constants=constants)


@kernel(Clip)
def clip(op: Clip, build: Builder) -> None:
    _map(op, build, "smaller(larger(a, b), c)", constants=[op.low, op.high])


@kernel(Cast)
def cast(op: Cast, build: Builder) -> None:
    _map(op, build, "convert(a)", ["floats", "cast"])


@kernel(Where)
def where(op: Where, build: Builder) -> None:
    operands = [each.as_bits() for each in _operands(op, build)]
    apply(build, "select(c, b, a != 0u)", operands, as_bits(build.output()), op.outputs[0].shape)


@kernel(MinOrMax)
def extreme(op: MinOrMax, build: Builder) -> None:
    _fold(op, build, "smaller" if op.node.op == "Min" else "larger", op.dtype)


@kernel(SumOrMean, without=["float64"])
def total(op: SumOrMean, build: Builder) -> None:
    _fold(op, build, "add", "float32", " * p.share" if op.node.op == "Mean" else "")


def _fold(op: Variadic, build: Builder, combine: str, partial_dtype: str, finish: str = "") -> None:
    """A few operands in each pass, since a device may bind only eight buffers."""
    (output,), left = op.outputs, _operands(op, build)
    spare = [build.scratch(partial_dtype, output.size) for _ in range(min((len(left) - 2) // (len(NAMES) - 1), 2))]
    while left:
        taken, left = left[: len(NAMES)], left[len(NAMES) :]
        formula = reduce(lambda first, second: f"{combine}({first}, {second})", NAMES[: len(taken)])
        target, uniforms = spare[0] if left else build.output(), {"share": 1 / len(op.operands)}
        apply(build, formula + ("" if left else finish), taken, target, output.shape, uniforms, _NUMBERS)
        if left:
            left.insert(0, Operand.broadcast(target, output.shape, output.shape))
            spare.reverse()

"""Add, Sub, Mul, Div, Mod and Pow, and Min, Max, Sum and Mean of any number of operands. Integers wrap."""

import math
from functools import reduce

import numpy as np

from opverify.oracle.bounds.estimate import DIVISION_ULPS
from opverify.oracle.bounds.functions import exact_power, power_error
from opverify.oracle.bounds.sums import sum_of
from opverify.oracle.core.answer import Block
from opverify.oracle.core.broadcast import draw_operand, draw_shapes
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.ops import FLOAT64_INTEGERS
from opverify.oracle.ops.elementwise.base import Elementwise, draw_operands
from opverify.oracle.ops.reductions.folds.totals import averaged
from opverify.types.case import Case
from opverify.types.dtypes import Array, float_info, integer_range, is_float, saturate
from opverify.types.tensor import Tensor

ROUNDED_QUOTIENT = Reading(
    "rounded_quotient", "a remainder of floats comes from their rounded quotient, as WGSL's % does, and is not exact"
)
_UFUNCS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}
_FLOORED_FLOATS_SINCE = 28
_VARIADIC_BROADCASTS_SINCE = 8
_MIXED_POW_DTYPES_SINCE = 12
_BFLOAT16_EXPONENT_SINCE = 15
_SAFE_DIVISOR = 7
_LARGEST_EXACT_EXPONENT = 63
"""With a larger exponent, any base other than 0, 1 and -1 overflows."""
_WRAPPED_DISTANCE = 2.0**20
"""An integer power that is farther than this from the float64 one has wrapped around."""


class AddSubMul(Elementwise, ops=list(_UFUNCS)):
    def compute(self, operands: list[Array], bounded: bool) -> Block:
        return self.inexact(_UFUNCS[self.node.op](*operands), bounded)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        return generator.case(draw_operands(generator, 2))


def _draw_division(generator: CaseGenerator) -> list[Tensor]:
    """Dividing an integer by 0, or the lowest integer by -1, crashes many runtimes, so these are rarely drawn."""
    a, b = draw_operands(generator, 2)
    if is_float(b.dtype) or (generator.size == "small" and generator.flag("undefined", one_in=30)):
        return [a, b]
    divisors, has_lowest = b.numpy(), (a.numpy() == integer_range(a.dtype)[0]).any()
    traps = (divisors == 0) | ((divisors == -1) & has_lowest)
    if traps.any():
        b = Tensor.from_numpy(np.where(traps, _SAFE_DIVISOR, divisors))
    return [a, b]


class Div(Elementwise, ops=["Div"]):
    def compute(self, operands: list[Array], bounded: bool) -> Block:
        a, b = operands
        if is_float(self.dtype):
            dividend, divisor = self.estimates(operands, bounded)
            return (dividend / divisor).block(self.dtype)
        overflows = (a == integer_range(self.dtype)[0]) & (b == -1)
        return self.undefined_at(Block((a - np.fmod(a, b)) // b), (b == 0) | overflows)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        return generator.case(_draw_division(generator))


class Mod(Elementwise, ops=["Mod"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.truncates = node.flag("fmod")
        if is_float(self.dtype) and not self.truncates and node.version < _FLOORED_FLOATS_SINCE:
            node.refuse("fmod", f"must be 1 for {self.dtype} before opset {_FLOORED_FLOATS_SINCE}")

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        a, b = operands
        y = np.fmod(a, b) if self.truncates else np.mod(a, b)
        if not is_float(self.dtype):
            return self.undefined_at(Block(y), b == 0)
        if not self.node.reads(ROUNDED_QUOTIENT):
            return Block(y) if self.truncates else self.inexact(y, bounded)
        return self._from_rounded_quotient(a, b, y, bounded)

    def _from_rounded_quotient(self, a: Array, b: Array, y: Array, bounded: bool) -> Block:
        """What `a - b * trunc(a / b)`, or its floored form, may give where `y` is the exact remainder."""
        error = (2 + DIVISION_ULPS) * self.precision.ulp * np.abs(a) + self.precision.ulp * np.abs(y)
        block = self.inexact(y, bounded, lambda: error)
        # Near a multiple of b, the quotient may land on the other side of a whole number.
        step = np.copysign(b, a) if self.truncates else b
        is_near_zero, is_near_step = np.abs(y) <= error, np.abs(y - step) <= error
        wrapped = np.select([is_near_zero, is_near_step], [y + step, y - step], np.nan)
        slack = error + float(float_info(self.dtype).eps) * np.abs(wrapped)
        block.also_right = lambda actual: (np.abs(actual.astype(np.float64) - wrapped) <= slack) & np.isfinite(slack)
        return block

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, operands = generator.opset(), _draw_division(generator)
        must_truncate = is_float(operands[0].dtype) and version < _FLOORED_FLOATS_SINCE
        return generator.case(operands, fmod=generator.pick([1] if must_truncate else [0, 1], "fmod"))


class Pow(Elementwise, ops=["Pow"]):
    def compute(self, operands: list[Array], bounded: bool) -> Block:
        base, exponent = operands
        y = exact_power(base.astype(np.float64, copy=False), exponent.astype(np.float64, copy=False))
        if exponent.dtype.kind != "f":
            # Above 2**53 the conversion has lost whether the exponent is odd.
            y = np.where(np.signbit(base) & (exponent % 2 == 1), -np.abs(y), y)
        if is_float(self.dtype):
            return self.inexact(y, bounded, lambda: power_error(base, exponent.astype(float), y, self.precision))
        return self._integer_power(base, exponent, y)

    def _integer_power(self, base: Array, exponent: Array, y: Array) -> Block:
        """A whole exponent gives an exact power. Any other goes through floats, as `y` has, and is truncated."""
        is_whole = exponent % 1 == 0
        is_exact = is_whole & (exponent >= 0) & (exponent <= _LARGEST_EXACT_EXPONENT)
        powers = np.power(base, np.where(is_exact, exponent, 0).astype(base.dtype))
        error = np.where(is_whole, 0, np.nan_to_num(power_error(base, exponent.astype(float), y, self.precision)))
        # At the very ends of the range float64 cannot tell whether the power fits, but the integer power can.
        has_not_wrapped = is_exact & (np.abs(powers - y) < _WRAPPED_DISTANCE)
        fits = (np.abs(y) < 2.0 ** (8 * base.itemsize - 1)) | has_not_wrapped
        low, values, high = (
            np.where(is_exact & fits, powers, saturate(each, self.dtype)) for each in (y - error, y, y + error)
        )
        if exponent.dtype.kind == "f":
            # With a float for an exponent the power may be taken in float64, which rounds the base and the result.
            rounding = np.abs(y) * (1 + np.abs(exponent)) * np.finfo(np.float64).eps
            is_rounded = fits & (np.abs(y) > FLOAT64_INTEGERS)
            low = np.where(is_rounded, saturate(y - rounding, self.dtype), low)
            high = np.where(is_rounded, saturate(y + rounding, self.dtype), high)
        return self.undefined_at(Block(values, span=(low, high)), ~fits)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, dtype = generator.opset(), generator.dtype()
        shapes = draw_shapes(generator, 2)
        is_mixed = version >= _MIXED_POW_DTYPES_SINCE and generator.flag("mixed_dtypes")
        exponent_dtype = generator.dtype(1) if is_mixed else dtype
        if exponent_dtype == "bfloat16" and version < _BFLOAT16_EXPONENT_SINCE:
            exponent_dtype = "float32"
        exponent = draw_operand(generator, exponent_dtype, shapes[1], None if generator.flag(one_in=3) else ["ties"])
        base = draw_operand(generator, dtype, shapes[0], None if is_float(dtype) else ORDINARY)
        return generator.case([base, exponent])


class Variadic(Elementwise):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        for position, shape in enumerate(self.shapes):
            if node.version < _VARIADIC_BROADCASTS_SINCE and shape != self.shapes[0]:
                node.refuse(position, f"must have shape {list(self.shapes[0])}: {node.op} broadcasts from opset 8 on")
        self.work = len(self.operands) * self.outputs[0].size

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        counts = [1, 2, 2, 2, 3, 3]
        if generator.size != "large":
            counts += [5, 9]
        count = generator.pick(counts, "inputs")
        return generator.case(draw_operands(generator, count, broadcasts=version >= _VARIADIC_BROADCASTS_SINCE))


class MinOrMax(Variadic, ops=["Min", "Max"]):
    rounds = False

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.nan_may_act_as = (math.inf if node.op == "Min" else -math.inf,)
        self._pick = np.minimum if node.op == "Min" else np.maximum

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        return Block(reduce(self._pick, operands))


class SumOrMean(Variadic, ops=["Sum", "Mean"]):
    def compute(self, operands: list[Array], bounded: bool) -> Block:
        count, is_mean = len(operands), self.node.op == "Mean"
        total, norm = sum_of(self.precision.tracking(bounded), operands, is_scaled=is_mean)
        if is_mean:
            return averaged(total, count).block(self.dtype, size=norm / count)
        return total.block(self.dtype, size=norm)

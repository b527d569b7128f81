"""Add, Sub, Mul, Div, Mod and Pow, and Min, Max, Sum and Mean of any number of operands. Integers wrap."""

import math
from functools import reduce

import numpy as np

from opverify.oracle.bounds.estimate import DIVISION_ULPS
from opverify.oracle.bounds.functions import power_error
from opverify.oracle.bounds.sums import sum_of
from opverify.oracle.core.answer import Block
from opverify.oracle.core.broadcast import draw_operand, draw_shapes
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.ops.elementwise.base import Elementwise, draw_operands
from opverify.oracle.ops.reductions.folds.totals import averaged
from opverify.types.case import Case
from opverify.types.dtypes import Array, float_info, integer_range, is_float, saturate
from opverify.types.tensor import Tensor

ROUNDED_QUOTIENT = Reading(
    "rounded_quotient", "a remainder of floats comes from their rounded quotient, as WGSL's % does, and is not exact"
)
_BASIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}
_FLOORED_FLOATS_SINCE = 28


class AddSubMul(Elementwise, ops=list(_BASIC)):
    def compute(self, operands: list[Array], bounded: bool) -> Block:
        return self.inexact(_BASIC[self.node.op](*operands), bounded)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        return generator.case(draw_operands(generator, 2))


def _draw_division(generator: CaseGenerator) -> list[Tensor]:
    """Dividing an integer by 0, or the lowest by -1, kills many a process, so those are rare."""
    a, b = draw_operands(generator, 2)
    if is_float(b.dtype) or (generator.size == "small" and generator.flag("undefined", one_in=30)):
        return [a, b]
    traps = (b.numpy() == 0) | ((b.numpy() == -1) & (a.numpy() == integer_range(a.dtype)[0]).any())
    return [a, Tensor.from_numpy(np.where(traps, 7, b.numpy())) if traps.any() else b]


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
        error = (2 + DIVISION_ULPS) * self.precision.ulp * np.abs(a) + self.precision.ulp * np.abs(y)
        block = self.inexact(y, bounded, lambda: error)
        # Near a multiple of b, the quotient may land on the other side of a whole number.
        step = np.copysign(b, a) if self.truncates else b
        wrapped = np.where(np.abs(y) <= error, y + step, np.where(np.abs(y - step) <= error, y - step, np.nan))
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
        y = np.power(base.astype(np.float64, copy=False), exponent.astype(np.float64, copy=False))
        if exponent.dtype.kind != "f":
            # Above 2**53 the conversion has lost whether the exponent is odd.
            y = np.where(np.signbit(base) & (exponent % 2 == 1), -np.abs(y), y)
        if is_float(self.dtype):
            return self.inexact(y, bounded, lambda: power_error(base, exponent.astype(float), y, self.precision))
        # A whole exponent gives an exact power. Any other goes through floats and is truncated.
        is_exact = (exponent >= 0) & (exponent < 64) & (exponent % 1 == 0)
        powers = np.power(base, np.where(is_exact, exponent, 0).astype(base.dtype))
        error = np.where(
            exponent % 1 == 0, 0, np.nan_to_num(power_error(base, exponent.astype(float), y, self.precision))
        )
        fits = (np.abs(y) < 2.0 ** (8 * base.itemsize - 1)) | (is_exact & (np.abs(powers - y) < 2.0**20))
        low, values, high = (
            np.where(is_exact & fits, powers, saturate(each, self.dtype)) for each in (y - error, y, y + error)
        )
        if exponent.dtype.kind == "f":
            # With a float for an exponent the power may be taken in float64, which rounds the base and the result.
            rounding = np.abs(y) * (1 + np.abs(exponent)) * 2.0**-52
            is_rounded = fits & (np.abs(y) > 2**53)
            low = np.where(is_rounded, saturate(y - rounding, self.dtype), low)
            high = np.where(is_rounded, saturate(y + rounding, self.dtype), high)
        return self.undefined_at(Block(values, span=(low, high)), ~fits)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, dtype = generator.opset(), generator.dtype()
        shapes = draw_shapes(generator, 2)
        exponent_dtype = generator.dtype(1) if version >= 12 and generator.flag("mixed_dtypes") else dtype
        if exponent_dtype == "bfloat16" and version < 15:
            exponent_dtype = "float32"
        exponent = draw_operand(generator, exponent_dtype, shapes[1], None if generator.flag(one_in=3) else ["ties"])
        return generator.case(
            [draw_operand(generator, dtype, shapes[0], None if is_float(dtype) else ORDINARY), exponent]
        )


class Variadic(Elementwise):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        for position, shape in enumerate(self.shapes):
            if node.version < 8 and shape != self.shapes[0]:
                node.refuse(position, f"must have shape {list(self.shapes[0])}: {node.op} broadcasts from opset 8 on")
        self.work = len(self.operands) * self.outputs[0].size

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        count = generator.pick([1, 2, 2, 2, 3, 3] + [5, 9] * (generator.size != "large"), "inputs")
        return generator.case(draw_operands(generator, count, broadcasts=version >= 8))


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

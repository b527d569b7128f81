"""Comparisons, tests, and operators on truth values and bits."""

import numpy as np

from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.elementwise.base import Elementwise, draw_operands
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array
from opverify.types.tensor import Tensor

_COMPARISONS = {
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}
_CONNECTIVES = {"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor}
_BINARY = _COMPARISONS | _CONNECTIVES | {f"Bitwise{name}": function for name, function in _CONNECTIVES.items()}
_DIRECTIONS = ("LEFT", "RIGHT")
_LONG_SHIFTS_SINCE = 28
"""The opset from which ONNX defines a shift by the dtype's width or more."""


class Logic(Elementwise, ops=list(_BINARY)):
    rounds = False

    def __init__(self, node: Node) -> None:
        super().__init__(node, "bool" if node.op in _COMPARISONS else None)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        return Block(_BINARY[self.node.op](*operands))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        a, b = draw_operands(generator, 2)
        may_be_neighbours = generator.op in _COMPARISONS and a.dtype != "bool" and generator.size == "small"
        if may_be_neighbours and generator.flag("neighbours", one_in=3):
            b = _draw_neighbours(generator, a.numpy())
        return generator.case([a, b])


def _draw_neighbours(generator: CaseGenerator, x: Array) -> Tensor:
    """Elements that equal those of `x`, or differ only in the last bit, which a kernel that narrows them loses."""
    bits = x.view(f"u{x.itemsize}")
    flips = generator.random().integers(0, 2, x.shape).astype(bits.dtype) * np.isfinite(x)
    return Tensor.from_numpy(np.asarray(bits ^ flips).view(x.dtype))


class Classify(Elementwise, ops=["IsNaN", "IsInf"]):
    rounds = False

    def __init__(self, node: Node) -> None:
        super().__init__(node, "bool")
        self.negative, self.positive = node.flag("detect_negative"), node.flag("detect_positive")

    def _is_infinite(self, x: Array) -> Array:
        if self.negative and self.positive:
            return np.asarray(np.isinf(x))
        if self.negative or self.positive:
            return np.asarray(x == (np.inf if self.positive else -np.inf))
        return np.zeros(x.shape, bool)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        (x,) = operands
        return Block(np.isnan(x) if self.node.op == "IsNaN" else self._is_infinite(x))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        (x,) = draw_operands(generator, 1, among=NUMPY_DTYPES)
        signs = {
            name: generator.pick([None, 0, 1], name)
            for name in ("detect_negative", "detect_positive")
            if generator.has(name)
        }
        if generator.flag():
            x = generator.tensor(x.dtype, x.shape, ["ramp", "non_finite"])
        return generator.case([x], **signs)


class BitShift(Elementwise, ops=["BitShift"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.direction = node.choice("direction", _DIRECTIONS)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        x, amount = operands
        width = 8 * x.itemsize
        too_far = (amount < 0) | (amount >= width)
        steps = np.where(too_far, width - 1, amount)
        shifted = x << steps if self.direction == "LEFT" else x >> steps
        keeps_sign = self.direction == "RIGHT" and x.dtype.kind == "i"
        block = Block(shifted if keeps_sign else np.where(too_far, 0, shifted))
        return self.undefined_at(block, too_far & (self.node.version < _LONG_SHIFTS_SINCE))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        x, amount = draw_operands(generator, 2)
        if generator.size != "large" and not generator.flag("long_shifts", one_in=4):
            width = 8 * NUMPY_DTYPES[x.dtype].itemsize
            amount = Tensor.from_numpy(generator.random().integers(0, width, amount.shape).astype(x.dtype))
        return generator.case([x, amount], direction=generator.pick(_DIRECTIONS, "direction"))

"""Reshape."""

import math

from opverify.errors import quote
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Shape

_HIGHEST_DRAWN_RANK = 8


class Reshape(Operator, ops=["Reshape"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.data = node.input(0)
        self.outputs = [node.output(self.data.dtype, self._shape())]

    def _shape(self) -> list[int]:
        node, data = self.node, self.data
        asked = node.numbers("shape")
        if asked is None:
            node.refuse("shape", "Reshape requires it")
        if min(asked, default=0) < -1 or asked.count(-1) > 1:
            node.refuse("shape", f"{quote(asked)} may hold one -1 and no other negative entry")
        shape = list(asked)
        if not node.flag("allowzero"):
            if 0 in asked[len(data.shape) :]:
                node.refuse("shape", f"a 0 copies an input axis, and {data} has none at that position")
            shape = [length or data.shape[axis] for axis, length in enumerate(asked)]
        if -1 in shape:
            if 0 in shape:
                node.refuse("shape", "-1 cannot be inferred beside an axis of length 0")
            shape[shape.index(-1)] = data.size // math.prod(length for length in shape if length != -1)
        if math.prod(shape) != data.size:
            node.refuse("shape", f"{quote(asked)} does not fit the {data.size} elements of {data}")
        return shape

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        shape = generator.shape(generator.rank(0))
        target = _draw_target(generator, shape)
        keeps_zeros = generator.has("allowzero") and generator.flag("allowzero")
        if 0 in target and not keeps_zeros:
            target = list(shape)
        elif target and 0 not in target:
            if not keeps_zeros:
                # A 0 stands for the input's length on that axis.
                for axis, length in enumerate(shape[: len(target)]):
                    if target[axis] == length and generator.flag():
                        target[axis] = 0
            if generator.flag():
                target[generator.integer(0, len(target) - 1)] = -1
        return generator.case(
            [generator.tensor(generator.dtype(among=NUMPY_DTYPES), shape), int64s(target)], allowzero=int(keeps_zeros)
        )

    def answers(self) -> list[Answer]:
        return [Answer.whole(self.outputs[0], self.data.numpy())]


def _draw_target(generator: CaseGenerator, shape: Shape) -> list[int]:
    """A shape of the same size, made by merging neighbouring axes, inserting ones and reversing."""
    target = list(shape)
    for _ in range(generator.integer(0, 3)):
        axis = generator.integer(0, len(target))
        if axis + 1 < len(target) and generator.flag():
            target[axis : axis + 2] = [target[axis] * target[axis + 1]]
        elif len(target) < _HIGHEST_DRAWN_RANK:
            target.insert(axis, 1)
    if generator.flag():
        target.reverse()
    return target

"""Reshape."""

import math

from opverify.case import Case
from opverify.errors import quote
from oracle.answer import Answer
from oracle.dice import Dice, int64s
from oracle.node import Node
from oracle.operator import Operator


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
            shape[shape.index(-1)] = data.size // -math.prod(shape)
        if math.prod(shape) != data.size:
            node.refuse("shape", f"{quote(asked)} does not fit the {data.size} elements of {data}")
        return shape

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        shape = dice.shape(dice.rank(0))
        target = list(shape)
        for _ in range(dice.integer(0, 3)):
            axis = dice.integer(0, len(target))
            if axis + 1 < len(target) and dice.flag():
                target[axis : axis + 2] = [target[axis] * target[axis + 1]]
            elif len(target) < 8:
                target.insert(axis, 1)
        if dice.flag():
            target.reverse()
        keeps_zeros = dice.has("allowzero") and dice.flag("allowzero")
        if 0 in target and not keeps_zeros:
            target = list(shape)
        elif target and 0 not in target:
            if not keeps_zeros:
                target = [0 if (n,) == shape[axis : axis + 1] and dice.flag() else n for axis, n in enumerate(target)]
            if dice.flag():
                target[dice.integer(0, len(target) - 1)] = -1
        return dice.case([dice.tensor(dice.dtype(), shape), int64s(target)], allowzero=int(keeps_zeros))

    def answers(self) -> list[Answer]:
        return [Answer.whole(self.outputs[0], self.data.numpy())]

"""OneHot."""

import math

import numpy as np

from opverify.case import Case
from opverify.dtypes import NUMPY_DTYPES
from oracle.answer import Answer, Block
from oracle.boxes import Box, spread_over
from oracle.dice import Dice
from oracle.folds.groups import widened
from oracle.node import Node
from oracle.operator import Operator
from oracle.readings import Reading

# OneHot-9 forbids negative indices in one sentence, and gives them no class in the next.
OPSET9_WRAPS = Reading("opset9_wraps", "a negative index of OneHot counts from the end at opset 9 too")


class OneHot(Operator, ops=["OneHot"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.indices, self.values = node.input("indices"), node.input("values")
        if self.values.shape != (2,):
            node.refuse("values", f"must hold the off and the on value in shape [2], not {list(self.values.shape)}")
        depth = np.asarray(node.scalar("depth")).item()
        if not 1 <= depth < math.inf:
            node.refuse("depth", f"must be at least 1 and finite, not {depth}")
        self.depth, shape = int(depth), self.indices.shape
        (self.axis,) = node.axes("axis", [node.attributes["axis"]], len(shape) + 1)
        self.wraps = node.version >= 11 or node.reads(OPSET9_WRAPS)
        """Whether a negative index counts from the end."""
        self.outputs = [node.output(self.values.dtype, (*shape[: self.axis], self.depth, *shape[self.axis :]))]

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        rank, dtype, depth = dice.rank(0, 6), dice.dtype(), dice.pick([3, 1, 2, 4, 5, 8, 10, 33])
        depth = min(depth, 3) if dice.is_big else depth
        beyond = 2 * dice.flag("out_of_range")
        lowest = -depth - beyond if not dtype.startswith("u") and dice.flag("negative_indices") else 0
        indices = dice.random().integers(lowest, depth + beyond, dice.shape(rank)) + 0.5 * dice.flag(one_in=4)
        values = np.array(dice.pick([[0, 1], [2, 5], [1, 0]]), NUMPY_DTYPES[dice.dtype(2)])
        inputs = [np.asarray(indices, NUMPY_DTYPES[dtype]), np.array(depth, NUMPY_DTYPES[dice.dtype(1)]), values]
        return dice.case(inputs, axis=dice.axis(rank + 1))

    def answers(self) -> list[Answer]:
        given, values = np.expand_dims(self.indices.numpy(), self.axis), self.values.numpy()
        # float64 is exact wherever an index is in range. NaN is out of range.
        classes = np.trunc(widened(given))
        if self.wraps:
            classes = np.where(classes < 0, classes + self.depth, classes)

        def block(box: Box, bounded: bool) -> Block:
            part = box[self.axis]
            here = np.arange(part.start, part.stop).reshape(-1, *[1] * (given.ndim - 1 - self.axis))
            return Block(values.take((spread_over(classes, box) == here).view(np.uint8)))

        return [Answer(self.outputs[0], block)]

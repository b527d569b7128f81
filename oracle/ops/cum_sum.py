"""CumSum."""

from dataclasses import replace
from functools import partial

import numpy as np

from opverify.case import Case
from opverify.dtypes import Array, is_float
from opverify.tensor import TensorType
from oracle.answer import Answer
from oracle.arrays import filled, store
from oracle.boxes import Box, fits_a_box
from oracle.dice import Dice
from oracle.folds.groups import Prefixes, widened
from oracle.folds.totals import Totals
from oracle.node import Node
from oracle.operator import Operator
from oracle.twins import Twins, sum_twins


class CumSum(Operator, ops=["CumSum"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("x")
        (self.axis,) = node.axes("axis", [int(np.asarray(node.scalar("axis")))], len(self.x.shape))
        self.exclusive, self.reverse = node.flag("exclusive"), node.flag("reverse")
        self.outputs = [node.output(self.x.dtype, self.x.shape)]

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        rank = dice.rank(1)
        x, axis = dice.tensor(dice.dtype(), dice.shape(rank)), np.array(dice.axis(rank), dice.dtype(1))
        return dice.case([x, axis], exclusive=int(dice.flag("exclusive")), reverse=int(dice.flag("reverse")))

    def twins(self) -> Twins | None:
        return sum_twins(self.node, [self.axis])

    def answers(self) -> list[Answer]:
        x, output, uncut = self.x.numpy(), self.outputs[0], (self.axis,)

        def prefixes(box: Box) -> Prefixes:
            return Prefixes(x[box], self.axis, self.exclusive, self.reverse, is_large=not fits_a_box(x.size))

        def piece(box: Box, described: TensorType) -> Answer:
            return Totals(self.node, prefixes(box)).total(described, np.add)

        def write(box: Box, part: Array) -> None:
            groups = prefixes(box)
            store(part, groups.paired(widened)[0] if is_float(output.dtype) else groups.fold(np.add, np.asarray, 0))

        shortcut = partial(filled, x.shape, x.dtype, write, uncut=uncut)
        return [replace(Answer.in_pieces(output, piece, uncut), shortcut=shortcut)]

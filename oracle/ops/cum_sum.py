"""CumSum."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opverify.case import Case
from opverify.dtypes import is_float
from opverify.tensor import TensorType
from oracle.answer import Answer
from oracle.boxes import Box, fits_a_box
from oracle.dice import Dice
from oracle.folds.groups import Groups
from oracle.folds.prefixes import CarriedPrefixes, LongPrefixes, Prefixes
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
        x, output = self.x.numpy(), self.outputs[0]
        if is_float(output.dtype) and not fits_a_box(x.shape[self.axis]):
            long, uncut = LongPrefixes(x, self.axis, self.exclusive, self.reverse), tuple[int, ...]()
            groups: Callable[[Box], Groups] = partial(CarriedPrefixes, long)
        else:
            groups, uncut = self._prefixes, (self.axis,)

        def piece(box: Box, described: TensorType) -> Answer:
            return Totals(self.node, groups(box)).total(described, np.add)

        return [Answer.in_pieces(output, piece, uncut)]

    def _prefixes(self, box: Box) -> Prefixes:
        x = self.x.numpy()
        return Prefixes(x[box], self.axis, self.exclusive, self.reverse, is_large=not fits_a_box(x.size))

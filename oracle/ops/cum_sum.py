"""CumSum."""

import numpy as np

from opverify.case import Case
from oracle.answer import Answer
from oracle.dice import Dice
from oracle.folds.groups import Prefixes
from oracle.folds.totals import Totals
from oracle.node import Node
from oracle.operator import Operator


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

    @np.errstate(all="ignore")
    def answers(self) -> list[Answer]:
        prefixes = Prefixes(self.x.numpy(), self.axis, self.exclusive, self.reverse)
        return [Totals(self.node, prefixes).total(self.outputs[0], np.add)]

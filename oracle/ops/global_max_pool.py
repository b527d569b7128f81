"""GlobalMaxPool."""

import math

import numpy as np

from opverify.case import Case
from oracle.answer import Answer
from oracle.dice import Dice
from oracle.folds.groups import AlongAxes
from oracle.folds.totals import Totals
from oracle.node import Node
from oracle.operator import Operator


class GlobalMaxPool(Operator, ops=["GlobalMaxPool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("X")
        if len(self.x.shape) < 2:
            node.refuse("X", f"needs batch and channel axes, and {self.x} has rank {len(self.x.shape)}")
        spatial = self.x.shape[2:]
        self.plane = math.prod(spatial)
        self.outputs = [node.output(self.x.dtype, self.x.shape[:2] + (1,) * len(spatial))]

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        rank = dice.rank(3)
        return dice.case([dice.tensor(dice.dtype(), dice.shape(rank, filled=range(2, rank)))])

    @np.errstate(all="ignore")
    def answers(self) -> list[Answer]:
        # An empty plane gives minus infinity, as ReduceMax specifies.
        planes = AlongAxes(self.x.numpy().reshape(self.outputs[0].size, self.plane), [1])
        return [Totals(self.node, planes).extreme(self.outputs[0], largest=True)]

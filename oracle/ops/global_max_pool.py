"""GlobalMaxPool."""

import math

import numpy as np

from opverify.case import Case
from oracle.answer import Answer, Block
from oracle.boxes import Box
from oracle.dice import Dice
from oracle.node import Node
from oracle.operator import Operator
from oracle.readings import NAN_IGNORED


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

    def answers(self) -> list[Answer]:
        x = self.x.numpy()
        spatial = tuple(range(2, x.ndim))

        def block(box: Box, bounded: bool) -> Block:
            planes = x[box[:2]]
            # An empty plane gives minus infinity, as ReduceMax specifies.
            values = planes.max(spatial, keepdims=True, initial=-np.inf)
            if not ((has_nan := np.isnan(values)).any() and self.node.reads(NAN_IGNORED)):
                return Block(values)
            # Whether a compare-and-keep loop skips a NaN depends on where it stands, so each plane may differ.
            values = np.fmax.reduce(planes, spatial, keepdims=True, initial=-np.inf)
            return Block(values, also_right=lambda actual: np.isnan(actual) & has_nan)

        return [Answer(self.outputs[0], block)]

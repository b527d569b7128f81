"""GlobalMaxPool."""

import math

import numpy as np

from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.reductions.folds.groups import AlongAxes
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.oracle.ops.windows.geometry import require_channels
from opverify.types.case import Case


class GlobalMaxPool(Operator, ops=["GlobalMaxPool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("X")
        require_channels(node)
        spatial = self.x.shape[2:]
        self.plane = math.prod(spatial)
        self.outputs = [node.output(self.x.dtype, self.x.shape[:2] + (1,) * len(spatial))]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(3)
        return generator.case([generator.tensor(generator.dtype(), generator.shape(rank, filled=range(2, rank)))])

    @np.errstate(all="ignore")
    def answers(self) -> list[Answer]:
        # An empty plane gives minus infinity, as ReduceMax specifies.
        planes = AlongAxes(self.x.numpy().reshape(self.outputs[0].size, self.plane), [1])
        return [Totals(self.node, planes).extreme(self.outputs[0], largest=True)]

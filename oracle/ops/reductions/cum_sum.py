"""CumSum."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opverify.oracle.compute.chunks import Chunk, fits_a_chunk
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins, sum_twins
from opverify.oracle.ops.reductions.folds.groups import Groups
from opverify.oracle.ops.reductions.folds.prefixes import CarriedPrefixes, LongPrefixes, Prefixes
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.types.case import Case
from opverify.types.dtypes import is_float
from opverify.types.tensor import TensorType


class CumSum(Operator, ops=["CumSum"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("x")
        (self.axis,) = node.axes("axis", [int(np.asarray(node.scalar("axis")))], len(self.x.shape))
        self.exclusive, self.reverse = node.flag("exclusive"), node.flag("reverse")
        self.outputs = [node.output(self.x.dtype, self.x.shape)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(1)
        x = generator.tensor(generator.dtype(), generator.shape(rank))
        axis = np.array(generator.axis(rank), generator.dtype(1))
        exclusive, reverse = generator.flag("exclusive"), generator.flag("reverse")
        return generator.case([x, axis], exclusive=int(exclusive), reverse=int(reverse))

    def twins(self) -> Twins | None:
        return sum_twins(self.node, [self.axis])

    def answers(self) -> list[Answer]:
        x, output = self.x.numpy(), self.outputs[0]
        groups: Callable[[Chunk], Groups] = self._prefixes
        uncut: tuple[int, ...] = (self.axis,)
        if is_float(output.dtype) and not fits_a_chunk(x.shape[self.axis]):
            # The axis is too long for one chunk, so each chunk carries on from the sum before it.
            groups = partial(CarriedPrefixes, LongPrefixes(x, self.axis, self.exclusive, self.reverse))
            uncut = ()

        def piece(chunk: Chunk, described: TensorType) -> Answer:
            return Totals(self.node, groups(chunk)).total(described, np.add)

        return [Answer.in_pieces(output, piece, uncut)]

    def _prefixes(self, chunk: Chunk) -> Prefixes:
        x = self.x.numpy()
        return Prefixes(x[chunk], self.axis, self.exclusive, self.reverse, is_large=not fits_a_chunk(x.size))

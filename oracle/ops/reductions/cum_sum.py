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
        x, axis = (
            generator.tensor(generator.dtype(), generator.shape(rank)),
            np.array(generator.axis(rank), generator.dtype(1)),
        )
        return generator.case(
            [x, axis], exclusive=int(generator.flag("exclusive")), reverse=int(generator.flag("reverse"))
        )

    def twins(self) -> Twins | None:
        return sum_twins(self.node, [self.axis])

    def answers(self) -> list[Answer]:
        x, output = self.x.numpy(), self.outputs[0]
        if is_float(output.dtype) and not fits_a_chunk(x.shape[self.axis]):
            long, uncut = LongPrefixes(x, self.axis, self.exclusive, self.reverse), tuple[int, ...]()
            groups: Callable[[Chunk], Groups] = partial(CarriedPrefixes, long)
        else:
            groups, uncut = self._prefixes, (self.axis,)

        def piece(chunk: Chunk, described: TensorType) -> Answer:
            return Totals(self.node, groups(chunk)).total(described, np.add)

        return [Answer.in_pieces(output, piece, uncut)]

    def _prefixes(self, chunk: Chunk) -> Prefixes:
        x = self.x.numpy()
        return Prefixes(x[chunk], self.axis, self.exclusive, self.reverse, is_large=not fits_a_chunk(x.size))

"""CumSum and CumProd."""

import math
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
from opverify.types.dtypes import is_float, round_floats
from opverify.types.tensor import Tensor, TensorType


class Scan(Operator):
    combine: np.ufunc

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
        x = cls._suited(generator, x, int(axis))
        exclusive, reverse = generator.flag("exclusive"), generator.flag("reverse")
        return generator.case([x, axis], exclusive=int(exclusive), reverse=int(reverse))

    @staticmethod
    def _suited(generator: CaseGenerator, x: Tensor, axis: int) -> Tensor:
        """The data that is drawn in place of `x`."""
        return x

    def answers(self) -> list[Answer]:
        x, output = self.x.numpy(), self.outputs[0]
        groups: Callable[[Chunk], Groups] = self._prefixes
        uncut: tuple[int, ...] = (self.axis,)
        if is_float(output.dtype) and not fits_a_chunk(x.shape[self.axis]):
            # The axis is too long for one chunk, so each chunk carries on from the sum before it.
            groups = partial(CarriedPrefixes, LongPrefixes(x, self.axis, self.exclusive, self.reverse))
            uncut = ()

        def piece(chunk: Chunk, described: TensorType) -> Answer:
            return Totals(self.node, groups(chunk)).total(described, self.combine)

        return [Answer.in_pieces(output, piece, uncut)]

    def _prefixes(self, chunk: Chunk) -> Prefixes:
        x = self.x.numpy()
        return Prefixes(x[chunk], self.axis, self.exclusive, self.reverse, is_large=not fits_a_chunk(x.size))


class CumSum(Scan, ops=["CumSum"]):
    combine = np.add

    def twins(self) -> Twins | None:
        return sum_twins(self.node, [self.axis])


class CumProd(Scan, ops=["CumProd"]):
    combine = np.multiply

    @staticmethod
    def _suited(generator: CaseGenerator, x: Tensor, axis: int) -> Tensor:
        """A long product of ordinary data soon ends at 0 or infinity, and then shows nothing."""
        if generator.is_restricted("values") or (generator.size == "small" and generator.flag()):
            return x
        if not is_float(x.dtype):
            return Tensor.from_numpy(np.asarray(x.numpy() | 1))
        random = generator.random()
        sizes = np.exp(random.standard_normal(x.shape) / math.sqrt(max(x.shape[axis], 1)))
        return Tensor.from_numpy(round_floats(sizes * random.choice([-1, 1], x.shape), x.dtype))

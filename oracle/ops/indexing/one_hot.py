"""OneHot."""

import math

import numpy as np

from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.reductions.folds.groups import widened
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES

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
        self.wraps = node.version >= NEGATIVE_AXES_SINCE or node.reads(OPSET9_WRAPS)
        """Whether a negative index counts from the end."""
        self.outputs = [node.output(self.values.dtype, (*shape[: self.axis], self.depth, *shape[self.axis :]))]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank, dtype, depth = generator.rank(0, 6), generator.dtype(), generator.pick([3, 1, 2, 4, 5, 8, 10, 33])
        depth = min(depth, 3) if generator.is_big else depth
        beyond = 2 if generator.flag("out_of_range") else 0
        lowest = -depth - beyond if not dtype.startswith("u") and generator.flag("negative_indices") else 0
        whole = generator.random().integers(lowest, depth + beyond, generator.shape(rank))
        # Indices may be floats, whose fraction must be cut off.
        indices = whole + (0.5 if generator.flag(one_in=4) else 0.0)
        values = np.array(generator.pick([[0, 1], [2, 5], [1, 0]]), NUMPY_DTYPES[generator.dtype(2)])
        inputs = [np.asarray(indices, NUMPY_DTYPES[dtype]), np.array(depth, NUMPY_DTYPES[generator.dtype(1)]), values]
        return generator.case(inputs, axis=generator.axis(rank + 1))

    def answers(self) -> list[Answer]:
        given, values = np.expand_dims(self.indices.numpy(), self.axis), self.values.numpy()

        def block(chunk: Chunk, bounded: bool) -> Block:
            # float64 is exact wherever an index is in range. NaN is out of range.
            classes = np.trunc(widened(spread_over(given, chunk)))
            if self.wraps:
                classes = np.where(classes < 0, classes + self.depth, classes)
            part = chunk[self.axis]
            here = np.arange(part.start, part.stop).reshape(-1, *[1] * (given.ndim - 1 - self.axis))
            return Block(values.take((classes == here).view(np.uint8)))

        return [Answer(self.outputs[0], block)]

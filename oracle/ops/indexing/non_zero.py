"""NonZero."""

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import DataShapedOperator
from opverify.oracle.core.readings import FLUSH_SUBNORMALS
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape, float_info, is_float
from opverify.types.tensor import Tensor, TensorType

_SHARES_OF_ZEROS = (0.5, 0.5, 0.5, 0.0, 0.9, 0.999, 1.0)


class NonZero(DataShapedOperator, ops=["NonZero"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("X")
        self._rank = len(self.x.shape)

    @property
    def largest_outputs(self) -> list[TensorType]:
        return [self.node.output("int64", (self._rank, self.x.size))]

    def shapes_from_data(self) -> list[Shape]:
        return [(self._rank, self._positions.size)]

    @cached_property
    def _positions(self) -> Array:
        """The flat index of each element that is not zero. NaN is not zero, and -0 is."""
        x = self.x.numpy()
        if is_float(self.x.dtype) and self.node.reads(FLUSH_SUBNORMALS):
            smallest_normal = float_info(self.x.dtype).smallest_normal
            return np.flatnonzero(~((x < smallest_normal) & (x > -smallest_normal)))
        return np.flatnonzero(x != 0)

    def answers(self) -> list[Answer]:
        def block(chunk: Chunk, bounded: bool) -> Block:
            axes, found = chunk
            coordinates = np.unravel_index(self._positions[found], self.x.shape)
            return Block(np.array(coordinates[axes], np.int64))

        return [Answer(self.outputs[0], block)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        shape = generator.shape(generator.rank(0, 3 if generator.is_big else 8))
        x = generator.tensor(generator.dtype(), shape).numpy().copy()
        x[generator.random().random(shape) < generator.pick(_SHARES_OF_ZEROS)] = 0
        return generator.case([Tensor.from_numpy(x)])

"""The slices that Compress and Unique choose among."""

import math
from dataclasses import dataclass

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shapes import with_axis
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor, TensorType


@dataclass(frozen=True)
class Slices:
    """The first input along the attribute `axis`. Without that, it is flattened and each element is a slice."""

    x: Tensor
    shape: Shape
    axis: int

    @classmethod
    def of(cls, node: Node) -> "Slices":
        x, axis = node.input(0), node.attributes["axis"]
        if axis is None:
            return cls(x, (x.size,), 0)
        return cls(x, x.shape, *node.axes("axis", [axis], len(x.shape)))

    @property
    def count(self) -> int:
        return self.shape[self.axis]

    @property
    def stretch(self) -> tuple[int, int, int]:
        """The shape with the axes before `axis` merged, and likewise those after it."""
        return math.prod(self.shape[: self.axis]), self.count, math.prod(self.shape[self.axis + 1 :])

    def shape_of(self, count: int) -> Shape:
        """Of so many slices."""
        return with_axis(self.shape, self.axis, count)

    def taken(self, output: TensorType, positions: Array) -> Answer:
        x, axis = self.x.numpy().reshape(self.shape), self.axis

        def block(chunk: Chunk, bounded: bool) -> Block:
            index: tuple[slice | Array, ...] = (*chunk[:axis], positions[chunk[axis]], *chunk[axis + 1 :])
            return Block(x[index])

        return Answer(output, block)

"""Compress."""

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import DataShapedOperator, checked
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.indexing.slices import Slices
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import TensorType

_SHARES_KEPT = (0.5, 0.5, 0.5, 0.5, 1.0, 0.1, 0.9, 0.0)


class Compress(DataShapedOperator, ops=["Compress"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.slices, self.condition = Slices.of(node), node.input("condition")
        if not self.slices.x.shape:
            node.refuse("input", "must have rank 1 or more, and is a scalar")
        if len(self.condition.shape) != 1:
            node.refuse("condition", f"must have rank 1, not shape {list(self.condition.shape)}")
        self.considered = min(self.condition.size, self.slices.count)
        """The slices that the condition covers. The others are dropped."""
        # Check the limits before reading the condition, which may be huge.
        checked(self)
        if self.condition.numpy()[self.considered :].any():
            node.refuse("condition", f"it selects a slice beyond the {self.considered} that there are")

    @property
    def largest_outputs(self) -> list[TensorType]:
        return [self.node.output(self.slices.x.dtype, self.slices.shape_of(self.considered))]

    def shapes_from_data(self) -> list[Shape]:
        return [self.slices.shape_of(self._positions.size)]

    @cached_property
    def _positions(self) -> Array:
        return np.flatnonzero(self.condition.numpy())

    def answers(self) -> list[Answer]:
        return [self.slices.taken(self.outputs[0], self._positions)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank = generator.opset(), generator.rank(1)
        axis = None if generator.flag("flattened", one_in=3) else generator.axis(rank, version >= NEGATIVE_AXES_SINCE)
        x = generator.tensor(generator.dtype(), generator.shape(rank))
        length = x.size if axis is None else x.shape[axis]
        if generator.flag("short_condition", one_in=3):
            length = length * 2 // 3
        return generator.case([x, generator.random().random(length) < generator.pick(_SHARES_KEPT)], axis=axis)

"""Data movement in which each axis picks its source positions on its own: Pad and nearest Resize."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opverify.dtypes import Array
from opverify.tensor import TensorType
from oracle.answer import Answer, Block
from oracle.boxes import Box, box_shape, within

OUTSIDE = -1
Sources = Callable[[int, int], Array]
"""The source position, or OUTSIDE, of each output position from start to stop."""


@dataclass(frozen=True)
class Remap:
    sources: Sequence[Sources | None]
    """For each axis; None where it is unchanged."""
    fill: Array
    """The value of an element that is OUTSIDE on any axis."""

    def answer(self, data: Array, output: TensorType) -> Answer:
        def block(box: Box, bounded: bool) -> Block:
            if data.size == 0:
                return Block(np.full(box_shape(box), self.fill))
            picks = {
                axis: sources(box[axis].start, box[axis].stop)
                for axis, sources in enumerate(self.sources)
                if sources is not None
            }
            reach = list(box)
            for axis, pick in picks.items():
                reach[axis] = slice(max(pick.min(), 0), max(pick.max(), 0) + 1)
            values = within(data, tuple(reach))
            # Shrink first. Then grow from the last axis, whose element-wise gather is the slow one.
            for axis in sorted(picks, key=lambda a: a - 99 if picks[a].size < values.shape[a] else -a):
                values = values.take(np.maximum(picks[axis] - reach[axis].start, 0), axis, mode="clip")
            for axis, pick in picks.items():
                if pick.min() == OUTSIDE:
                    np.moveaxis(values, axis, 0)[pick == OUTSIDE] = self.fill
            return Block(values)

        return Answer(output, block)

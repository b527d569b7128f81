"""An axis of x that holds groups of neighbouring members, which a normalisation sees as two axes."""

from dataclasses import dataclass

import numpy as np

from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.compute.shapes import with_axis
from opverify.types.dtypes import Array


@dataclass(frozen=True)
class SplitAxis:
    axis: int
    members: int

    def viewed(self, array: Array) -> Array:
        """With the two axes, of an array that holds whole groups or is broadcast along this axis."""
        before, (length, *after) = array.shape[: self.axis], array.shape[self.axis :]
        members = 1 if length == 1 else self.members
        return array.reshape(*before, length // members, members, *after)

    def spread_over(self, array: Array, chunk: Chunk) -> Array:
        """Of an array with the two axes, the part that broadcasts to a chunk of x."""
        before, (groups, members, *after) = array.shape[: self.axis], array.shape[self.axis :]
        merged, cut = array.reshape(*before, groups * members, *after), chunk[self.axis]
        if members == self.members and (groups > 1 or cut.stop <= members):
            return spread_over(merged, chunk)
        group, member = np.divmod(np.arange(cut.start, cut.stop), self.members)
        part = spread_over(merged, with_axis(chunk, self.axis, slice(None)))
        return np.asarray(part.take(group % groups * members + member % members, self.axis))

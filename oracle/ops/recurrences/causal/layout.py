"""Tensors whose axes are known by name, so that one gather serves every layout."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.types.dtypes import Array, Shape

AXES = ("slot", "item", "position", "channel")
Coordinates = dict[str, Array]
"""For each of AXES, indices that broadcast together."""


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    """One of AXES for each axis. Neighbours of one name count as one axis, and a missing name has the length 1."""
    shape: Shape

    @classmethod
    def of(cls, **lengths: Shape) -> "Layout":
        """The axes are in the order of the arguments."""
        names = tuple(name for name, each in lengths.items() for _ in each)
        return cls(names, tuple(length for each in lengths.values() for length in each))

    def length(self, name: str) -> int:
        return math.prod(length for own, length in zip(self.names, self.shape, strict=True) if own == name)

    def stride(self, name: str) -> int:
        last = max((axis for axis, own in enumerate(self.names) if own == name), default=-1)
        return math.prod(self.shape[last + 1 :])

    def coordinates(self, chunk: Chunk) -> Coordinates:
        return self.merged(np.ix_(*(np.arange(cut.start, cut.stop) for cut in chunk)))

    def merged(self, indices: tuple[Array, ...]) -> Coordinates:
        """From an index for each axis."""
        found: Coordinates = defaultdict(lambda: np.zeros((), np.int64))
        for name, length, index in zip(self.names, self.shape, indices, strict=True):
            found[name] = found[name] * length + index
        return found

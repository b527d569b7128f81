"""The writes of a scatter, sorted by where they go, so that each chunk of the output finds its own."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import replayed
from opverify.oracle.compute.arrays import filled
from opverify.oracle.compute.chunks import Chunk, chunk_shape, split
from opverify.oracle.ops.reductions.folds.groups import Groups, Term
from opverify.types.dtypes import Array, Shape

Offsets = Callable[[Chunk], Array]
"""For a chunk of the slots, the slices of the output that they are written to."""


def flat_range(chunk: Chunk, shape: Shape) -> slice:
    """Where a chunk that is contiguous in row-major order lies in the flat tensor."""
    first = int(np.ravel_multi_index([part.start for part in chunk], shape)) if shape else 0
    return slice(first, first + math.prod(chunk_shape(chunk)))


@dataclass(frozen=True)
class Writes:
    updates: Array
    """[slot, element]. Each slot goes to one slice of the flat output."""
    keys: Array
    """`slice * slots + slot`, in rising order. One number sorts in place, where an argsort would take several."""

    @classmethod
    def sorted(cls, updates: Array, grid: Shape, offsets: Offsets) -> "Writes":
        """`grid` is how the slots are arranged. A slot whose offset is -1 goes nowhere."""

        def write(chunk: Chunk, part: Array) -> None:
            slots = flat_range(chunk, grid)
            part[...] = offsets(chunk) * len(updates) + np.arange(slots.start, slots.stop).reshape(part.shape)

        keys = filled(grid, np.dtype(np.int64), write).ravel()
        keys.sort()
        return cls(updates, keys)

    def into(self, elements: slice) -> Iterator[tuple[Array, Array]]:
        """In batches, the positions within `elements` that are written to, and the updates. Later writes come later."""
        slots, inner = self.updates.shape
        first, last = elements.start // inner, (elements.stop - 1) // inner
        keys = self.keys[slice(*self.keys.searchsorted([first * slots, (last + 1) * slots]))]
        # Of a slice that holds all of the elements, only their columns are read.
        skipped, width = (elements.start % inner, elements.stop - elements.start) if first == last else (0, inner)
        for batch, cut in split((keys.size, width)):
            targets, own = np.divmod(keys[batch], slots)
            columns = slice(skipped + cut.start, skipped + cut.stop)
            positions = (targets * inner - elements.start)[:, None] + np.arange(columns.start, columns.stop)
            is_inside = (positions >= 0) & (positions < elements.stop - elements.start)
            yield positions[is_inside], self.updates[own, columns][is_inside]

    def in_turn(self, positions: Array, turns: int) -> Array:
        """[turn, position]: the first writes to these flat positions. Past a position's last write, any update."""
        slots, inner = self.updates.shape
        targets, columns = np.divmod(positions, inner)
        keys = self.keys.take(self.keys.searchsorted(targets * slots) + np.arange(turns)[:, None], mode="clip")
        return np.asarray(self.updates[keys % slots, columns])


class Scattered(Groups):
    """Each of some `elements` of the flat `data`, with the updates that are written to it."""

    def __init__(self, data: Array, elements: slice, writes: Writes) -> None:
        self._data, self._elements, self._writes, self.dtype = data[elements], elements, writes, data.dtype.name
        self.count = np.ones(self._data.size, np.int64)
        for positions, _ in writes.into(elements):
            np.add.at(self.count, positions, 1)

    def fold(self, combine: np.ufunc, term: Term, start: Any, *given: Array) -> Array:
        results = np.array(term(self._data))
        for positions, updates in self._writes.into(self._elements):
            combine.at(results, positions, term(updates))
        return results

    def losses(self, precision: Precision, may_be_scaled: bool, term: Term, *given: Array) -> Losses:
        def listing(positions: Array) -> Array:
            received = self.count[positions] - 1
            updates = term(self._writes.in_turn(positions + self._elements.start, received.max()))
            is_written = np.arange(len(updates))[:, None] < received
            return np.vstack([term(self._data[positions]), np.where(is_written, updates, 0)])

        return replayed(precision, listing, self.count, may_be_scaled)

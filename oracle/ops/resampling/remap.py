"""Data movement in which each axis picks its source positions on its own: Pad and nearest Resize."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.jit import compiled
from opverify.oracle.core.answer import Answer
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType

OUTSIDE = -1
_FAR_OUTSIDE = -(1 << 56)
"""An offset that stays negative whatever is added to it."""
_SHORT_ROW = 16
Sources = Callable[[int, int], Array]
"""The source position, or OUTSIDE, of each output position from start to stop."""


@dataclass(frozen=True)
class Remap:
    sources: Sequence[Sources | None]
    """For each axis; None where it is unchanged."""
    fill: Array
    """The value of an element that is OUTSIDE on any axis."""

    def answer(self, data: Array, output: TensorType) -> Answer:
        if not any(self.sources):
            return Answer.whole(output, data if output.size else data.ravel()[:0])
        bits = f"u{data.itemsize}"
        flat, fill = data.reshape(-1).view(bits), self.fill.view(bits)[()]
        flat.flags.writeable = False

        @lru_cache(maxsize=64)
        def offsets(axis: int, start: int, stop: int) -> Array:
            sources = self.sources[axis]
            picks = np.arange(start, stop) if sources is None else sources(start, stop)
            return np.where(picks == OUTSIDE, _FAR_OUTSIDE, picks * math.prod(data.shape[axis + 1 :]))

        def write(chunk: Chunk, target: Array) -> None:
            parts = [offsets(axis, part.start, part.stop) for axis, part in enumerate(chunk)]
            # A short last axis, as with channels last, is joined to the one before it to make longer rows.
            row_axes = 2 if len(parts) > 1 and parts[-1].size < _SHORT_ROW else 1
            rows, columns = _all_sums(parts[:-row_axes]), _all_sums(parts[-row_axes:])
            _gather(flat, rows, columns, fill, target.view(bits).reshape(rows.size, columns.size))

        return Answer.written(output, write)


def _all_sums(offsets: list[Array]) -> Array:
    """Every sum of one offset from each axis, in row-major order."""
    return reduce(np.add.outer, offsets, np.zeros(1, np.int64)).ravel()


@compiled
def _gather(flat: Array, rows: Array, columns: Array, fill: Any, values: Array) -> None:
    """Element (r, c) of `values` becomes flat[rows[r] + columns[c]], or `fill` if that is negative."""
    # The run of neighbours around the middle is nearly all of a Pad's row, and copies as a block.
    low = high = columns.size // 2
    while low > 0 and 0 <= columns[low - 1] == columns[low] - 1:
        low -= 1
    while high < columns.size and 0 <= columns[high] == columns[low] + high - low:
        high += 1
    for r in range(rows.size):
        row = values[r]
        if rows[r] < 0:
            row[:] = fill
            continue
        line = flat[rows[r] :]
        for start, stop in ((0, low), (high, columns.size)):
            for c in range(np.uint64(start), np.uint64(stop)):
                row[c] = line[np.uint64(columns[c])] if columns[c] >= 0 else fill
        run, target = line[max(columns[low], 0) :], row[low:high]
        for c in range(target.size):
            target[c] = run[c]

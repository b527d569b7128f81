"""Groups a tensor's axes into the levels of sample.wgsl."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from opverify.gpu.codegen.builder import VECTOR_BYTES
from opverify.gpu.kernels.resampling.table import Table

SECTOR_BYTES = 32
"""A store that fills only part of a sector costs the memory about as much as several whole ones."""
_SHORT_ROW_BYTES = 192
_MERGED_ENTRIES = 1 << 19
_MERGED_TAPS = 4
_TINY_ROW_BYTES = 32
_LONG_INNER = 128
_SHARED_BY = 4
"""A merged table pays only if at least this many items of the batch use it."""


@dataclass(frozen=True)
class Levels:
    batch: int
    planes: Table
    rows: Table
    columns: Table
    inner: int
    last_row: int
    """The elements of the last row, which is shorter if rows hold several items of the batch."""

    @property
    def lines(self) -> int:
        """The rows of the whole output."""
        return self.batch * self.planes.resized * self.rows.resized

    @property
    def width(self) -> int:
        return self.columns.resized * self.inner


def group_axes(tables: Sequence[Table], itemsize: int) -> Levels:
    axes: list[Table] = []
    for table in tables:
        if axes and not table.taps and not axes[-1].taps:
            axes[-1] = axes[-1].merged(table)
        elif table.taps or table.length != 1:
            axes.append(table)
    if merged := _by_item(axes, itemsize):
        return merged
    inner = axes.pop().length if axes and not axes[-1].taps else 1
    # A long inner axis fills a row by itself, and then needs no table.
    columns = axes.pop() if axes and inner < _LONG_INNER else Table.unchanged(1)
    rows = axes.pop() if axes else Table.unchanged(1)
    batch = axes.pop(0).length if axes and not axes[0].taps else 1
    planes = reduce(Table.merged, axes) if axes else Table.unchanged(1)
    return Levels(batch, planes, rows, columns, inner, columns.resized * inner)


def _by_item(axes: list[Table], itemsize: int) -> Levels | None:
    """Makes a row of one or more whole items of the batch, where real rows would store badly."""
    if len(axes) < 2 or axes[0].taps:
        return None
    batch, item = axes[0].length, axes[1:]
    row_bytes = itemsize * math.prod(axis.resized for axis in item[-1 if item[-1].taps else -2 :])
    size, taps = math.prod(axis.resized for axis in item), math.prod(axis.taps or 1 for axis in item)
    if taps == 1:
        stores_badly = row_bytes < _SHORT_ROW_BYTES or row_bytes % VECTOR_BYTES != 0
    else:
        # Merging gives up the reuse of source rows, which matters more the more taps there are.
        shortest = _SHORT_ROW_BYTES if taps <= _MERGED_TAPS else _TINY_ROW_BYTES
        # Narrow elements can afford that only for few outputs of few taps.
        is_affordable = itemsize == 4 or (taps <= _MERGED_TAPS and size < math.prod(axis.length for axis in item))
        stores_badly = is_affordable and row_bytes < shortest and row_bytes % SECTOR_BYTES != 0
    together = VECTOR_BYTES // math.gcd(size * itemsize, VECTOR_BYTES)
    if not stores_badly or batch < _SHARED_BY * together or size * taps * together > _MERGED_ENTRIES:
        return None
    columns, rows = reduce(Table.merged, item, Table.unchanged(together)), math.ceil(batch / together)
    return Levels(1, Table.unchanged(1), Table.unchanged(rows), columns, 1, (batch - (rows - 1) * together) * size)

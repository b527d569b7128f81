"""Groups a tensor's axes into the levels of sample.wgsl."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from opverify.gpu.codegen.builder import VECTOR_BYTES
from opverify.gpu.kernels.resampling.axis_table import AxisTable

_SECTOR_BYTES = 32
"""A store that fills only part of a sector costs the memory about as much as several whole ones."""
_SHORT_ROW_BYTES = 192
"""Shorter rows store so badly that whole items make better rows, as long as they have few taps."""
_FEW_TAPS = 4
_TINY_ROW_BYTES = 32
"""With more taps, only rows shorter than this do."""
_MOST_MERGED_ENTRIES = 1 << 19
_SHARED_BY = 4
"""A merged table pays only if at least this many rows use it."""
_LONG_INNER = 128
"""An unchanged inner axis of this length fills a row by itself, which then needs no table."""


@dataclass(frozen=True)
class Levels:
    """A tensor seen as [batch, planes, rows, columns, inner], of which the first and the last are unchanged."""

    batch: int
    planes: AxisTable
    rows: AxisTable
    columns: AxisTable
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


def group_axes(tables: Sequence[AxisTable], itemsize: int) -> Levels:
    axes = _merge_unchanged(tables)
    if levels := _items_as_rows(axes, itemsize):
        return levels
    inner = axes.pop().length if axes and not axes[-1].taps else 1
    columns = axes.pop() if axes and inner < _LONG_INNER else AxisTable.unchanged(1)
    rows = axes.pop() if axes else AxisTable.unchanged(1)
    batch = axes.pop(0).length if axes and not axes[0].taps else 1
    planes = reduce(AxisTable.merged, axes) if axes else AxisTable.unchanged(1)
    return Levels(batch, planes, rows, columns, inner, columns.resized * inner)


def _merge_unchanged(tables: Sequence[AxisTable]) -> list[AxisTable]:
    """Joins neighbouring unchanged axes, and drops those of length 1."""
    axes: list[AxisTable] = []
    for table in tables:
        if axes and not table.taps and not axes[-1].taps:
            axes[-1] = axes[-1].merged(table)
        elif table.taps or table.length != 1:
            axes.append(table)
    return axes


def _items_as_rows(axes: list[AxisTable], itemsize: int) -> Levels | None:
    """Makes a row of one or more whole items of the batch, where real rows would store badly."""
    if len(axes) < 2 or axes[0].taps:
        return None
    batch, item = axes[0].length, axes[1:]
    size, taps = math.prod(axis.resized for axis in item), math.prod(axis.taps or 1 for axis in item)
    # So many items fill a whole number of vectors.
    together = VECTOR_BYTES // math.gcd(size * itemsize, VECTOR_BYTES)
    table_pays = batch >= _SHARED_BY * together and size * taps * together <= _MOST_MERGED_ENTRIES
    if not table_pays or not _merging_stores_better(item, itemsize, size, taps):
        return None
    rows = math.ceil(batch / together)
    items_in_last_row = batch - (rows - 1) * together
    return Levels(
        batch=1,
        planes=AxisTable.unchanged(1),
        rows=AxisTable.unchanged(rows),
        columns=reduce(AxisTable.merged, item, AxisTable.unchanged(together)),
        inner=1,
        last_row=items_in_last_row * size,
    )


def _merging_stores_better(item: list[AxisTable], itemsize: int, size: int, taps: int) -> bool:
    """An item has `size` outputs, each with `taps` taps."""
    row_axes = item[-1:] if item[-1].taps else item[-2:]
    row_bytes = itemsize * math.prod(axis.resized for axis in row_axes)
    if taps == 1:
        return row_bytes < _SHORT_ROW_BYTES or row_bytes % VECTOR_BYTES != 0
    # Merging gives up the reuse of source rows, which matters more the more taps there are.
    shortest = _SHORT_ROW_BYTES if taps <= _FEW_TAPS else _TINY_ROW_BYTES
    # Narrow elements can afford that only for few outputs of few taps.
    shrinks = size < math.prod(axis.length for axis in item)
    is_affordable = itemsize == 4 or (taps <= _FEW_TAPS and shrinks)
    return is_affordable and row_bytes < shortest and row_bytes % _SECTOR_BYTES != 0

"""Chooses the block of outputs that one invocation of sample.wgsl computes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opverify.gpu.codegen.builder import VECTOR_BYTES
from opverify.gpu.codegen.units import WORD_BYTES
from opverify.gpu.kernels.resampling.axis_table import AxisTable
from opverify.gpu.kernels.resampling.bands import Band, cut_axis
from opverify.gpu.kernels.resampling.levels import Levels

FEW_OUTPUTS = 1 << 20
"""Below this a block is one row whose outputs share no loads: such shaders are short and serve every ratio."""
_MOST_LOADS = 360
"""All are unrolled, so more would cost registers and compile time."""
_MOST_PADDING = 1.25
"""The rows that blocks may compute, as a multiple of the rows that there are."""
_WIDE_ROW = 64
"""The outputs in a row from which eight lanes of bytes pay."""
_LIGHT_TAPS = 4
"""With up to this many taps in all, 32-bit elements are limited by memory alone."""
_MUCH_OVERLAP = 2.5
"""The average number of windows that cover an input."""


@dataclass(frozen=True)
class Block:
    lanes: int
    """Neighbouring outputs, stored as one unit. A row is cut into slots of this many."""
    lead: int
    """The lanes of a row's first slot that lie before the row. If there are any, units are cut anew before storing."""
    is_vector: bool
    """The lanes are neighbours in the source too, so they have the same weights and are loaded together."""
    columns: Band
    rows: Band
    planes: Band


def choose_block(levels: Levels, itemsizes: tuple[int, int], stage_bytes: int, has_wide_sums: bool) -> Block:
    """`itemsizes` are the source's and the target's. `stage_bytes` is an invocation's share of workgroup memory."""
    source_itemsize, itemsize = itemsizes
    is_large = levels.lines * levels.width >= FEW_OUTPUTS
    lanes, height = _best_shape(levels, itemsize, has_wide_sums)
    widest_within_row = 1 << (levels.width.bit_length() - 1)
    lanes = min(lanes, widest_within_row)
    if lanes * itemsize < WORD_BYTES:
        lanes = 1
    lead = -levels.width % lanes

    by_element = levels.columns.merged(AxisTable.unchanged(levels.inner))
    is_vector = lanes > 1 and levels.inner % lanes == 0 and WORD_BYTES <= lanes * source_itemsize <= VECTOR_BYTES
    if is_vector:
        columns = cut_axis(by_element, 1, np.arange(0, levels.width, lanes))
    elif lead:
        # The slots end with the row, and one more repeats its first columns. See sample_realign.wgsl.
        positions = np.concatenate([np.arange(-lead, levels.width), np.arange(lanes)])
        columns = cut_axis(by_element, lanes, positions, shares=is_large)
    else:
        columns = cut_axis(by_element, lanes, shares=is_large)

    def fits(rows: Band) -> bool:
        loads = rows.pattern.loads * columns.pattern.loads * (levels.planes.taps or 1)
        is_mostly_used = rows.count * rows.pattern.size <= _MOST_PADDING * levels.rows.resized
        staged_bytes = rows.pattern.size * lanes * itemsize if lead else 0
        return is_mostly_used and loads <= _MOST_LOADS and staged_bytes <= stage_bytes

    rows = cut_axis(levels.rows, height if is_large else 1, shares=True)
    while rows.pattern.size > 1 and not fits(rows):
        rows = cut_axis(levels.rows, rows.pattern.size // 2, shares=True)
    return Block(lanes, lead, is_vector, columns, rows, cut_axis(levels.planes, 1))


class _Shape(NamedTuple):
    lanes: int
    rows: int


def _best_shape(levels: Levels, itemsize: int, has_wide_sums: bool) -> _Shape:
    """As measured on an H100.

    Small blocks suit the memory. Large ones save instructions, which narrow elements run out of first.
    """
    columns = levels.columns
    taps = math.prod(level.taps or 1 for level in (levels.planes, levels.rows, columns))
    is_light = itemsize == 4 and taps <= _LIGHT_TAPS
    if columns.resized < columns.length and (levels.inner < 4 or has_wide_sums):
        # Neighbouring invocations should read neighbouring elements, unless their windows overlap much.
        overlaps = columns.taps * columns.resized > _MUCH_OVERLAP * columns.length
        lanes = 4 if itemsize == 1 or (itemsize == 2 and overlaps) else 2
        return _Shape(lanes, rows=2 if is_light else 4)
    if taps == 1:
        if itemsize == 1:
            return _Shape(lanes=8, rows=8)
        return _Shape(lanes=VECTOR_BYTES // itemsize, rows=2)
    if itemsize == 1:
        shares_loads = levels.inner == 1 or levels.inner % 8 == 0
        can_be_wide = shares_loads and levels.width >= _WIDE_ROW and not has_wide_sums
        return _Shape(lanes=8 if can_be_wide else 4, rows=8)
    # Fewer lanes are better than rows that begin inside a unit, as long as they fill a word.
    lanes = math.gcd(levels.width, 4)
    if lanes * itemsize < WORD_BYTES:
        return _Shape(lanes=4, rows=8)
    return _Shape(lanes, rows=4 if is_light and lanes == 4 else 8)

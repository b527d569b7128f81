"""Chooses the block of outputs that one invocation of sample.wgsl computes."""

import math
from dataclasses import dataclass

import numpy as np

from opverify.gpu.kernels.resampling.bands import Band, cut
from opverify.gpu.kernels.resampling.levels import Levels
from opverify.gpu.kernels.resampling.table import Table

FEW_OUTPUTS = 1 << 20
"""Below this a block is one row whose outputs share no loads: such shaders are short and serve every ratio."""
_MOST_LOADS = 360
"""All are unrolled, so more would cost registers and compile time."""
_WIDE_ROW = 64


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
    lanes, height = _best_shape(levels, 4 // itemsize, has_wide_sums)
    lanes = min(lanes, 1 << (levels.width.bit_length() - 1))
    if lanes * itemsize < 4:
        lanes = 1
    lead = -levels.width % lanes

    by_element = levels.columns.merged(Table.unchanged(levels.inner))
    is_vector = lanes > 1 and levels.inner % lanes == 0 and 4 <= lanes * source_itemsize <= 16
    if is_vector:
        columns = cut(by_element, 1, np.arange(0, levels.width, lanes))
    else:
        positions = np.concatenate([np.arange(-lead, levels.width), np.arange(lanes)]) if lead else None
        columns = cut(by_element, lanes, positions, shares=is_large)

    def fits(rows: Band) -> bool:
        size, loads = rows.pattern.size, rows.pattern.loads * columns.pattern.loads * (levels.planes.taps or 1)
        is_mostly_used = rows.count * size <= 1.25 * levels.rows.resized
        return is_mostly_used and loads <= _MOST_LOADS and (not lead or size * lanes * itemsize <= stage_bytes)

    rows = cut(levels.rows, height if is_large else 1, shares=True)
    while rows.pattern.size > 1 and not fits(rows):
        rows = cut(levels.rows, rows.pattern.size // 2, shares=True)
    return Block(lanes, lead, is_vector, columns, rows, cut(levels.planes, 1))


def _best_shape(levels: Levels, per_word: int, has_wide_sums: bool) -> tuple[int, int]:
    """Lanes and rows, as measured on an H100.

    Small blocks suit the memory. Large ones save instructions, which narrow elements run out of first.
    """
    columns = levels.columns
    taps = math.prod(each.taps or 1 for each in (levels.planes, levels.rows, columns))
    is_light = per_word == 1 and taps <= 4
    if columns.resized < columns.length and (levels.inner < 4 or has_wide_sums):
        # Neighbouring invocations should read neighbouring elements, unless their windows overlap much.
        overlaps = columns.taps * columns.resized > 2.5 * columns.length
        lanes = 4 if per_word == 4 or (per_word == 2 and overlaps) else 2
        return lanes, 2 if is_light else 4
    if taps == 1:
        return min(4 * per_word, 8), 8 if per_word == 4 else 2
    if per_word == 4:
        shares_loads = levels.inner == 1 or levels.inner % 8 == 0
        return 8 if shares_loads and levels.width >= _WIDE_ROW and not has_wide_sums else 4, 8
    # Fewer lanes are better than rows that begin inside a unit.
    lanes = math.gcd(levels.width, 4)
    return lanes if lanes >= per_word else 4, 4 if is_light and lanes == 4 else 8

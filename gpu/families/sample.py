"""Plans sample.wgsl: short filters and gathers over any axes, in one pass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpu.builder import Builder, Scalar, Storage, Use
from gpu.families.arithmetic import Arithmetic
from gpu.families.levels import Levels, group_axes
from gpu.families.table import Table
from opverify.dtypes import Array, Shape
from oracle.remap import OUTSIDE, Remap

MAX_AXIS_TAPS = 4
MAX_TAPS = 16
"""Over all axes. Taps are unrolled, so more would cost registers and compile time."""
_LANE_TAPS = 8
"""Lanes times taps. With more registers than that, too few invocations are in flight."""
_WINDOW_LANES = 4
_STRIP_ROWS = 2
_STRIP_ROWS_PER_TAP = 1
_SLIDING_ROWS_PER_TAP = 4
_SHORT_ODD_ROW = 1024
"""Below this, the pass over the ends of rows costs more than storing single words does."""
_BUSY_THREADS = 1 << 18
_OUTSIDE_BIT = 1 << 31


def gather(build: Builder, source: Storage, target: Storage, shapes: tuple[Shape, Shape], remap: Remap) -> None:
    """Copies bits, so it serves every dtype and keeps NaNs and subnormals as they are."""
    tables = [
        Table(length, resized, None if sources is None else sources(0, resized)[:, None])
        for length, resized, sources in zip(*shapes, remap.sources, strict=True)
    ]
    word = min(target.itemsize, 4)
    fill = remap.fill.reshape(1).view(f"u{word}").tolist()
    if target.itemsize == 8:
        # As pairs of words, which take turns at the two halves of the fill.
        tables.append(Table.unchanged(2))
    fills = any(table.sources is not None and table.sources.min() == OUTSIDE for table in tables)
    source, target = (each.viewed_as(f"uint{8 * word}") for each in (source, target))
    _dispatch(build, source, target, tables, None, {"fill0": fill[0], "fill1": fill[-1]}, fills)


def interpolate(
    build: Builder, source: Storage, target: Storage, tables: Sequence[Table], arithmetic: Arithmetic
) -> None:
    """The last pass of an interpolation: `target` has the operator's dtype."""
    _dispatch(build, source, target, tables, arithmetic, arithmetic.uniforms, False)


@dataclass(frozen=True)
class _Lanes:
    """The neighbouring outputs that an invocation computes and stores as one vector."""

    count: int
    columns: Table
    """What lane l of invocation i reads is at i * count + l; for `contiguous` lanes, what each column does."""
    contiguous: bool = False
    """The lanes are neighbours in the source too, and loaded as one vector."""
    share_window: bool = False

    @classmethod
    def choose(cls, levels: Levels, source: Storage, target: Storage) -> "_Lanes":
        per_word, columns = 4 // target.itemsize, levels.columns
        widest = min(4 * per_word, 8)
        if levels.inner % widest == 0 and source.itemsize == target.itemsize:
            return cls(widest if columns.taps < 4 else max(widest // 2, 4), columns, contiguous=True)

        def fitting(wanted: int) -> int:
            """Half as many lanes are better than rows that begin inside a vector."""
            if per_word == 1 and levels.width % 2 and levels.width < _SHORT_ODD_ROW:
                return 1
            is_slow_to_shift = levels.rows.taps > 2 or levels.width % (wanted // 2 or 1) == 0
            halves = levels.width % wanted != 0 and is_slow_to_shift and wanted // 2 >= max(per_word, 2)
            return wanted // 2 if halves else wanted

        count = fitting(_WINDOW_LANES)
        if levels.inner == 1 and (window := _by_lane(levels, count).windowed(count)):
            return cls(count, window, share_window=True)
        affordable = _LANE_TAPS // (columns.taps or 1) // (levels.planes.taps or 1)
        # When columns shrink, neighbouring invocations should read neighbouring elements.
        affordable = min(affordable, 2 * per_word if columns.length >= 2 * columns.resized else widest)
        count = fitting(1 << (max(affordable, per_word).bit_length() - 1))
        return cls(count, _by_lane(levels, count))


def _shifts(levels: Levels, lanes: int) -> tuple[range, int]:
    """How far into a vector rows begin, and how many vectors one row can touch."""
    is_one_row = levels.batch * levels.planes.resized * levels.rows.resized == 1
    shifts = range(0, lanes, lanes if is_one_row else math.gcd(levels.width, lanes))
    return shifts, math.ceil((levels.width + shifts[-1]) / lanes)


def _by_lane(levels: Levels, lanes: int) -> Table:
    """The columns of a row, once for each shift. Lanes beyond the row repeat its ends."""
    row = levels.columns.merged(Table.unchanged(levels.inner))
    if row.sources is None:
        return row
    shifts, places = _shifts(levels, lanes)
    picks = np.clip(np.arange(places * lanes) - np.array(shifts)[:, None], 0, levels.width - 1).ravel()
    return Table(row.length, picks.size, row.sources[picks], None if row.weights is None else row.weights[picks])


def _entries(table: Table, stride: int, arithmetic: Arithmetic | None) -> Array:
    """[resized, taps, words]"""
    assert table.sources is not None
    offsets = np.where(table.sources == OUTSIDE, _OUTSIDE_BIT, table.sources * stride).astype(np.uint32)
    if arithmetic is None:
        return offsets[..., None]
    return np.stack(
        [offsets, np.zeros_like(offsets) if table.weights is None else arithmetic.encode(table.weights)], -1
    )


def _tables(
    build: Builder, levels: Levels, lanes: _Lanes, arithmetic: Arithmetic | None
) -> tuple[dict[str, Use], dict[str, Scalar]]:
    """The levels' entries on the device, and the uniforms that find them."""
    words, per_slot = 1 if arithmetic is None else 2, 1 if lanes.contiguous else lanes.count
    slots = lanes.columns.resized // per_slot
    uses: dict[str, Use] = {}
    uniforms: dict[str, Scalar] = {"slots": slots}
    parts, stride = [np.zeros(0, np.uint32)], levels.inner * levels.columns.length
    if lanes.columns.taps:
        # The slot varies fastest, so that neighbouring invocations load neighbouring entries.
        entries = _entries(lanes.columns, levels.inner if lanes.contiguous else 1, arithmetic)
        parts.append(entries.reshape(slots, -1, words).swapaxes(0, 1).ravel())
    for name, level in (("row", levels.rows), ("plane", levels.planes)):
        uniforms |= {f"{name}_table": sum(part.size for part in parts) // words, f"{name}_stride": stride}
        if name == "row" and level.taps > 1:
            # Loaded for every output row, so two at a time.
            pairs = np.pad(_entries(level, stride, arithmetic), ((0, 0), (0, level.taps % 2), (0, 0)))
            uses["row_pairs"] = build.table(pairs).read(4)
        elif level.taps:
            parts.append(_entries(level, stride, arithmetic).ravel())
        stride *= level.length
    return uses | {"table": build.table(np.concatenate(parts)).read(words)}, uniforms | {"batch_stride": stride}


def _dispatch(
    build: Builder,
    source: Storage,
    target: Storage,
    tables: Sequence[Table],
    arithmetic: Arithmetic | None,
    uniforms: Mapping[str, Scalar],
    fills: bool,
) -> None:
    levels = group_axes(tables, target.itemsize)
    lanes, rows = _Lanes.choose(levels, source, target), levels.rows
    planes = levels.batch * levels.planes.resized
    shifts, places = _shifts(levels, lanes.count)
    uses, locations = _tables(build, levels, lanes, arithmetic)
    uses["x"] = source.read(lanes.count if lanes.contiguous else 1)
    if source.dtype == "float16" and not lanes.contiguous and "shader-f16" in build.device.features:
        uses["x"] = Use(source, "halves", 1)
    sizes = {
        "planes": levels.planes.resized,
        "rows": rows.resized,
        "width": levels.width,
        "inner": levels.inner,
        "shift_step": shifts.step,
        "places": places,
        "column_taps": lanes.columns.taps,
        "last_row_places": places if levels.last_row == levels.width else math.ceil(levels.last_row / lanes.count),
    }

    def add_pass(threads_per_row: int, row_step: int, longest: int, slides: bool, seams: bool) -> None:
        strips = math.ceil(rows.resized / (longest * row_step)) * row_step
        walk = {"threads_per_row": threads_per_row, "row_step": row_step, "strips": strips}
        build.dispatch(
            "sample",
            planes * strips * threads_per_row,
            uses | {"y": target.write(1 if seams else lanes.count)},
            {**uniforms, **locations, **sizes, **walk, "strip_rows": math.ceil(rows.resized / strips)},
            arithmetic="bits" if arithmetic is None else arithmetic.name,
            to_tensor=True,
            plane_taps=levels.planes.taps,
            row_taps=rows.taps,
            column_taps=lanes.columns.taps,
            shares_window=lanes.share_window,
            lane_count=lanes.count,
            slides=slides,
            seams=seams,
            fills=fills,
        )

    row_step = len(shifts)
    slides = rows.taps > 0 and rows.resized * rows.taps > rows.length * row_step * (1 + (rows.taps > 1))
    # Short strips suit the memory; long ones spread the cost of setting up, which narrow elements feel more.
    longest = (
        _SLIDING_ROWS_PER_TAP * rows.taps
        if slides and arithmetic
        else max(_STRIP_ROWS, _STRIP_ROWS_PER_TAP * lanes.columns.taps)
    )
    longest *= 1 if target.itemsize == 4 else 2
    if not slides:
        # Interleaving short rows lets a warp cover neighbouring ones.
        row_step *= max(1, min(32 // places, rows.resized // (longest * row_step)))
    if levels.width >= lanes.count:
        add_pass(
            places, row_step, min(longest, 2 + planes * rows.resized * places // _BUSY_THREADS), slides, seams=False
        )
    if levels.width % lanes.count:
        add_pass(2, 1, 1, slides=False, seams=True)

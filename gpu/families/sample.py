"""Plans sample.wgsl: short filters and gathers over any axes, in one pass."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from gpu.builder import Builder, Scalar, Storage
from gpu.families.arithmetic import Arithmetic
from gpu.families.table import Table
from opverify.dtypes import Array, Shape
from oracle.remap import OUTSIDE, Remap

MAX_AXIS_TAPS = 4
MAX_TAPS = 16
"""Over all axes. Taps are unrolled, so more would cost registers and compile time."""
_SHORT_ROW = 48
_MERGED_ROW = 2048
_STRIP_ROWS = 8
_SLIDING_STRIP_ROWS = 16
_BUSY_THREADS = 1 << 18
_OUTSIDE_BIT = 1 << 31


def gather(build: Builder, source: Storage, target: Storage, shapes: tuple[Shape, Shape], remap: Remap) -> None:
    """Copies bits, so it serves every dtype and keeps NaNs and subnormals as they are."""
    tables = [
        Table(length, resized, None if sources is None else sources(0, resized)[:, None])
        for length, resized, sources in zip(*shapes, remap.sources, strict=True)
    ]
    fill = remap.fill.reshape(1).view(f"u{min(target.itemsize, 4)}").tolist()
    if target.itemsize == 8:
        source, target = source.viewed_as("uint32"), target.viewed_as("uint32")
        tables.append(Table.unchanged(2))
    else:
        source, target = (each.viewed_as(f"uint{8 * each.itemsize}") for each in (source, target))
    fills = any(table.sources is not None and table.sources.min() == OUTSIDE for table in tables)
    _dispatch(build, source, target, tables, None, {"fill": [fill[0], fill[-1]]}, fills=fills)


def interpolate(
    build: Builder, source: Storage, target: Storage, tables: Sequence[Table], arithmetic: Arithmetic
) -> None:
    """The last pass of an interpolation: `target` has the operator's dtype."""
    _dispatch(build, source, target, tables, arithmetic, dict(arithmetic.uniforms), fills=False)


def _levels(tables: Sequence[Table]) -> tuple[int, Table, Table, Table, int]:
    """Groups the axes as batch, planes, rows, columns and inner; the first and last are unchanged."""
    axes: list[Table] = []
    for table in tables:
        if axes and not table.taps and not axes[-1].taps:
            axes[-1] = axes[-1].merged(table)
        elif table.taps or table.length != 1:
            axes.append(table)
    inner = axes.pop().length if len(axes) > 1 and not axes[-1].taps else 1
    columns = axes.pop() if axes else Table.unchanged(1)
    # Short rows would leave most of each memory transaction unused.
    while axes and columns.resized * inner < _SHORT_ROW and axes[-1].resized * columns.resized <= _MERGED_ROW:
        if axes[-1].taps * columns.taps > MAX_AXIS_TAPS or (len(axes) == 1 and not axes[-1].taps):
            break
        columns = axes.pop().merged(columns)
    rows = axes.pop() if axes else Table.unchanged(1)
    batch = axes.pop(0).length if axes and not axes[0].taps else 1
    return batch, reduce(Table.merged, axes) if axes else Table.unchanged(1), rows, columns, inner


def _entries(table: Table, stride: int, arithmetic: Arithmetic | None) -> Array:
    assert table.sources is not None
    offsets = np.where(table.sources == OUTSIDE, _OUTSIDE_BIT, table.sources * stride).astype(np.uint32)
    if arithmetic is None:
        return offsets.ravel()
    weights = np.zeros_like(offsets) if table.weights is None else arithmetic.encode(table.weights)
    return np.stack([offsets, weights], -1).ravel()


def _dispatch(
    build: Builder,
    source: Storage,
    target: Storage,
    tables: Sequence[Table],
    arithmetic: Arithmetic | None,
    uniforms: dict[str, Scalar | Sequence[Scalar]],
    fills: bool,
) -> None:
    batch, planes, rows, columns, inner = _levels(tables)
    entry_words = 1 if arithmetic is None else 2
    entries, stride = [np.zeros(0, np.uint32)], inner
    for name, level in (("column", columns), ("row", rows), ("plane", planes)):
        uniforms |= {
            f"{name}_table": sum(each.size for each in entries) // entry_words,
            f"{name}_stride": stride,
        }
        if level.taps:
            entries.append(_entries(level, stride, arithmetic))
        stride *= level.length

    width = columns.resized * inner
    per_word = 4 // target.itemsize
    words = 2 if per_word == 4 else 4
    # An invocation loads whole vectors where its lanes are neighbours in the source too.
    contiguous = inner % (words * per_word) == 0 and source.itemsize == target.itemsize
    # Otherwise, when columns shrink, neighbouring invocations should read neighbouring elements.
    aligned = width % (words * per_word) == 0 and (contiguous or columns.length < 2 * columns.resized)
    if not aligned:
        words = 4 // per_word
    lanes = words * per_word
    row_step = 1 if aligned else per_word // math.gcd(width, per_word)
    threads_per_row = math.ceil((width + (per_word - 1) * (row_step > 1)) / lanes)
    slides = rows.taps > 0 and rows.resized > rows.length * row_step
    if not slides:
        # Interleaving short rows lets a warp cover neighbouring ones.
        row_step *= max(1, min(32 // threads_per_row, rows.resized // (_STRIP_ROWS * row_step)))
    row_count = batch * planes.resized * rows.resized
    longest = min(_SLIDING_STRIP_ROWS if slides else _STRIP_ROWS, 1 + row_count * threads_per_row // _BUSY_THREADS)
    blocks = math.ceil(rows.resized / (max(longest, 2) * row_step))
    uniforms |= {
        "batch_stride": stride,
        "planes": planes.resized,
        "rows": rows.resized,
        "width": width,
        "inner": inner,
        "threads_per_row": threads_per_row,
        "row_step": row_step,
        "strips": blocks * row_step,
        "strip_rows": math.ceil(rows.resized / (blocks * row_step)),
    }
    uses = {
        "x": source.read(lanes if contiguous else 1),
        "y": target.write(lanes if aligned else 1),
        "table": build.table(np.concatenate(entries)).read(entry_words),
    }
    build.dispatch(
        "sample",
        batch * planes.resized * blocks * row_step * threads_per_row,
        uses,
        uniforms,
        arithmetic="bits" if arithmetic is None else arithmetic.name,
        to_tensor=True,
        plane_taps=planes.taps,
        row_taps=rows.taps,
        column_taps=columns.taps,
        words=words,
        aligned=aligned,
        has_inner=inner > 1,
        slides=slides,
        fills=fills,
    )

"""Plans sample.wgsl: short filters and remapped copies over any axes, in one pass."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.gpu.codegen.units import WORD_BYTES
from opverify.gpu.kernels.elementwise.map import Operand, apply, as_bits
from opverify.gpu.kernels.resampling.arithmetic import Arithmetic
from opverify.gpu.kernels.resampling.axis_table import AxisTable
from opverify.gpu.kernels.resampling.bands import Band
from opverify.gpu.kernels.resampling.blocks import Block, choose_block
from opverify.gpu.kernels.resampling.levels import Levels, group_axes
from opverify.oracle.ops.resampling.remap import OUTSIDE, Remap
from opverify.types.dtypes import Array, Shape
from opverify.types.packing import BYTE_BITS

MAX_AXIS_TAPS = 4
MAX_TAPS = 64
"""The product over all axes. Taps are unrolled, so more would cost registers and compile time."""
_HELPERS = 3
"""The invocations at the end of a workgroup that only compute for their neighbours, where units are cut anew."""
_OUTSIDE_BIT = 1 << 31
"""In the table, marks a window that reads the fill value."""


def copy_remapped(build: Builder, source: Storage, target: Storage, shapes: tuple[Shape, Shape], remap: Remap) -> None:
    """Copies bits, so it serves every dtype and keeps NaNs and subnormals as they are."""
    if target.width < BYTE_BITS:
        # Narrower elements get a byte each for the move.
        spread, moved = (build.scratch("uint8", each.size) for each in (source, target))
        apply(build, "a", [Operand(as_bits(source), (1,))], spread, (source.size,))
        copy_remapped(build, spread, moved, shapes, remap)
        apply(build, "a", [Operand(moved, (1,))], as_bits(target), (target.size,))
        return
    tables = []
    for length, resized, sources in zip(*shapes, remap.sources, strict=True):
        if sources is None:
            tables.append(AxisTable(length, resized))
        else:
            tables.append(AxisTable(length, resized, sources(0, resized)[:, None]))
    itemsize = min(target.itemsize, WORD_BYTES)
    fill = remap.fill.reshape(1).view(f"u{itemsize}").tolist()
    if target.itemsize == 8:
        # These elements move as pairs of words, and so the fill has two words.
        tables.append(AxisTable.unchanged(2))
    dtype, uniforms = f"uint{8 * itemsize}", {"fill0": fill[0], "fill1": fill[-1]}
    _dispatch(build, source.viewed_as(dtype), target.viewed_as(dtype), group_axes(tables, itemsize), None, uniforms)


def interpolate(
    build: Builder, source: Storage, target: Storage, tables: Sequence[AxisTable], arithmetic: Arithmetic
) -> None:
    """`source` and `target` each hold the operator's dtype or partial sums."""
    levels = group_axes(tables, target.itemsize)
    widths = [level.taps for level in (levels.planes, levels.columns, levels.rows) if level.taps]
    _dispatch(build, source, target, levels, arithmetic, arithmetic.uniforms_for(widths))


def _entries(band: Band, stride: int, source: Storage, arithmetic: Arithmetic | None) -> Array:
    """Each group's window starts and weights, in vectors of four words.

    The group varies fastest, so that neighbouring invocations load neighbouring vectors.
    """
    if band.starts is None:
        return np.zeros((0, 4), np.uint32)
    starts = band.starts * stride
    if band.pattern.fills:
        starts = np.where(band.starts == OUTSIDE, _OUTSIDE_BIT, starts)
    weights = arithmetic.encode(band.weights, source) if arithmetic and band.weights is not None else np.zeros(0)
    windows = band.pattern.windows
    used = windows + weights.size // band.count
    words = np.zeros((band.count, 4 * math.ceil(used / 4)), np.uint32)
    words[:, :windows] = starts
    words[:, windows:used] = weights.reshape(band.count, -1)
    return words.reshape(band.count, -1, 4).swapaxes(0, 1).reshape(-1, 4)


def _table(
    levels: Levels, block: Block, source: Storage, arithmetic: Arithmetic | None
) -> tuple[Array, dict[str, Scalar]]:
    """The entries of all levels, and the uniforms that find them."""
    row_stride = levels.columns.length * levels.inner
    plane_stride = levels.rows.length * row_stride
    uniforms: dict[str, Scalar] = {
        "row_stride": row_stride,
        "plane_stride": plane_stride,
        "batch_stride": levels.planes.length * plane_stride,
    }
    parts: list[Array] = []
    for name, band, stride in (
        ("column", block.columns, 1),
        ("row", block.rows, row_stride),
        ("plane", block.planes, plane_stride),
    ):
        uniforms |= {f"{name}_table": sum(map(len, parts)), f"{name}_groups": band.count}
        parts.append(_entries(band, stride, source, arithmetic))
    return np.concatenate(parts), uniforms


def _dispatch(
    build: Builder,
    source: Storage,
    target: Storage,
    levels: Levels,
    arithmetic: Arithmetic | None,
    uniforms: Mapping[str, Scalar],
) -> None:
    workgroup_size = max(build.workgroup_size, _HELPERS + 1)
    stage_bytes = build.device.limits["max-compute-workgroup-storage-size"] // workgroup_size
    has_wide_sums = arithmetic is not None and arithmetic.sum_dtype == "int64"
    block = choose_block(levels, (source.itemsize, target.itemsize), stage_bytes, has_wide_sums)
    table, locations = _table(levels, block, source, arithmetic)
    threads = blocks = levels.batch * block.planes.count * block.rows.count * block.columns.count
    if block.lead:
        threads = math.ceil(blocks / (workgroup_size - _HELPERS)) * workgroup_size
    sizes = {
        "rows": levels.rows.resized,
        "lines": levels.lines,
        "width": levels.width,
        "lead": block.lead,
        "last_row_slots": math.ceil(levels.last_row / block.lanes),
    }
    build.dispatch(
        "sample",
        threads,
        {
            "x": _source_use(build, source, levels, block),
            "table": build.table(table).read(4),
            "y": target.write(block.lanes),
        },
        {**uniforms, **locations, **sizes},
        workgroup_size,
        planes=block.planes.pattern,
        rows=block.rows.pattern,
        columns=block.columns.pattern,
        helpers=_HELPERS if block.lead else 0,
        **(arithmetic.constants(source, target) if arithmetic else {}),
    )


def _source_use(build: Builder, source: Storage, levels: Levels, block: Block) -> Use:
    if block.is_vector:
        return source.read(block.lanes)
    # Loading a float16 by itself takes fewer instructions. But whole words spare the cache, which is the limit
    # where the image shrinks.
    prefers_words = block.columns.pattern.span > 2 and levels.columns.resized <= levels.columns.length
    if source.dtype == "float16" and "shader-f16" in build.device.features and not prefers_words:
        return Use(source, "halves", 1)
    return source.read()

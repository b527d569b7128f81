"""Plans sample.wgsl: short filters and gathers over any axes, in one pass."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.gpu.kernels.resampling.arithmetic import Arithmetic
from opverify.gpu.kernels.resampling.bands import Band
from opverify.gpu.kernels.resampling.blocks import Block, choose_block
from opverify.gpu.kernels.resampling.levels import Levels, group_axes
from opverify.gpu.kernels.resampling.table import Table
from opverify.oracle.ops.resampling.remap import OUTSIDE, Remap
from opverify.types.dtypes import Array, Shape

MAX_AXIS_TAPS = 4
MAX_TAPS = 64
"""Over all axes. Taps are unrolled, so more would cost registers and compile time."""
_HELPERS = 3
"""The invocations at the end of a workgroup that only compute for their neighbours, where units are cut anew."""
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
    source, target = (each.viewed_as(f"uint{8 * word}") for each in (source, target))
    _dispatch(build, source, target, group_axes(tables, word), None, {"fill0": fill[0], "fill1": fill[-1]})


def interpolate(
    build: Builder, source: Storage, target: Storage, tables: Sequence[Table], arithmetic: Arithmetic
) -> None:
    """`source` and `target` each hold the operator's dtype or partial sums."""
    levels = group_axes(tables, target.itemsize)
    widths = [level.taps for level in (levels.planes, levels.columns, levels.rows) if level.taps]
    _dispatch(build, source, target, levels, arithmetic, arithmetic.uniforms_for(widths))


def _entries(band: Band, stride: int, source: Storage, arithmetic: Arithmetic | None) -> Array:
    """Vectors of four words. The group varies fastest, so that neighbouring invocations load neighbours."""
    if band.starts is None:
        return np.zeros((0, 4), np.uint32)
    starts, windows = band.starts, band.pattern.windows
    weights = arithmetic.encode(band.weights, source) if arithmetic and band.weights is not None else np.zeros(0)
    used = windows + weights.size // band.count
    words = np.zeros((band.count, used + -used % 4), np.uint32)
    words[:, :windows] = (
        np.where(starts == OUTSIDE, _OUTSIDE_BIT, starts * stride) if band.pattern.fills else starts * stride
    )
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
    blocks = levels.batch * block.planes.count * block.rows.count * block.columns.count
    sizes = {
        "rows": levels.rows.resized,
        "lines": levels.lines,
        "width": levels.width,
        "lead": block.lead,
        "last_row_slots": math.ceil(levels.last_row / block.lanes),
    }
    build.dispatch(
        "sample",
        math.ceil(blocks / (workgroup_size - _HELPERS)) * workgroup_size if block.lead else blocks,
        {
            "x": _reading(build, source, levels, block),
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


def _reading(build: Builder, source: Storage, levels: Levels, block: Block) -> Use:
    if block.is_vector:
        return source.read(block.lanes)
    # Loading a float16 by itself takes fewer instructions. Whole words spare the cache, which limits a reduction.
    prefers_words = block.columns.pattern.span > 2 and levels.columns.resized <= levels.columns.length
    if source.dtype == "float16" and "shader-f16" in build.device.features and not prefers_words:
        return Use(source, "halves", 1)
    return source.read()

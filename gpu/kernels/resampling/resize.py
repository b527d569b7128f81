"""Resize: long filters one axis at a time, and short ones together."""

import math
from functools import partial

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.resampling.arithmetic import Arithmetic
from opverify.gpu.kernels.resampling.axis_table import AxisTable
from opverify.gpu.kernels.resampling.filter import filter_axis
from opverify.gpu.kernels.resampling.sample import MAX_AXIS_TAPS, MAX_TAPS, copy_remapped, interpolate
from opverify.oracle.core.readings import ROUND_INTEGERS
from opverify.oracle.ops.resampling.filters.axis import Axis
from opverify.oracle.ops.resampling.filters.taps import Filter
from opverify.oracle.ops.resampling.remap import OUTSIDE, Remap
from opverify.oracle.ops.resampling.resize import Resize
from opverify.types.dtypes import Array, is_float

_PLANE_TAPS = MAX_AXIS_TAPS**2
"""Beyond this a second pass is quicker, in any arithmetic that can store its partial sums."""


@kernel(Resize, note="64-bit types only where no output mixes two inputs")
def resize(op: Resize, build: Builder) -> None:
    output = op.outputs[0]
    if all(each.only_picks for each in op.filters.values()):
        copy_remapped(build, build.input(), build.output(), (op.x.shape, output.shape), op.remap)
        return
    if ROUND_INTEGERS in op.node.readings and not is_float(output.dtype):
        raise Unsupported("the built-in kernels truncate integers, and the case asks for round_integers")
    leaving = {axis: each.axis for axis, each in op.filters.items() if each.axis.leaves_the_input}
    if not leaving:
        _interpolate(op, build, build.output())
        return
    # Outputs that lie outside the input get the extrapolation value, in a pass of their own.
    clamped = build.scratch(output.dtype, output.size)
    _interpolate(op, build, clamped)
    masks = [partial(_unless_outside, leaving[axis]) if axis in leaving else None for axis in range(len(output.shape))]
    copy_remapped(build, clamped, build.output(), (output.shape, output.shape), Remap(masks, op.remap.fill))


def _unless_outside(axis: Axis, start: int, stop: int) -> Array:
    """These output positions, with OUTSIDE for those that lie beyond the input."""
    positions = np.arange(start, stop)
    _, _, is_outside = axis.locate(positions)
    return np.where(is_outside, OUTSIDE, positions)


def _interpolate(op: Resize, build: Builder, target: Storage) -> None:
    arithmetic, passes = _plan(op)
    source, shape = build.input(), list(op.x.shape)
    for axes in passes:
        filters = {axis: op.filters[axis] for axis in axes}
        resized = list(shape)
        for axis, each in filters.items():
            resized[axis] = each.axis.resized
        result = target if axes is passes[-1] else build.scratch(arithmetic.sum_dtype, math.prod(resized))
        axis, each = axes[0], filters[axes[0]]
        if arithmetic.name == "fixed" or each.width > MAX_AXIS_TAPS:
            # Such a pass has only this one axis.
            lines = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
            first = each.taps(0, each.axis.resized).first
            filter_axis(build, source, result, lines, first, arithmetic.weights(each), arithmetic)
        else:
            tables = [AxisTable.unchanged(length) for length in shape]
            for axis, each in filters.items():
                tables[axis] = _table(each, arithmetic)
            interpolate(build, source, result, tables, arithmetic)
        source, shape = result, resized


def _plan(op: Resize) -> tuple[Arithmetic, list[list[int]]]:
    """How to add, and the axes of each pass."""
    filters = op.filters
    # Channels that fill no vector are loaded one by one, which is too slow for a whole volume.
    channels = math.prod(op.x.shape[max(filters) + 1 :])
    together = _fusable(filters, MAX_TAPS if channels == 1 or channels % 4 == 0 else _PLANE_TAPS)
    arithmetic = Arithmetic.choose(op.x.dtype, list(filters.values()), in_one_pass=len(together) == len(filters))
    if arithmetic.name == "split":
        fused = together  # Its partial sums cannot be stored.
    elif arithmetic.name == "fixed":
        fused = []  # Only filter.wgsl takes it.
    else:
        fused = _fusable(filters, _PLANE_TAPS)
    return arithmetic, _order_passes(filters, fused)


def _order_passes(filters: dict[int, Filter], fused: list[int]) -> list[list[int]]:
    """One pass for the `fused` axes, and one for each other axis."""
    ratios = {axis: each.axis.resized / each.axis.length for axis, each in filters.items()}
    # Shrinking first leaves less to read later, and going from the outside in reads whole rows.
    separate = sorted(filters.keys() - fused, key=lambda axis: (ratios[axis] > 1, axis))
    passes = [[axis] for axis in separate]
    if not fused:
        return passes
    shrinks = math.prod(ratios[axis] for axis in fused) < 1
    if shrinks and all(filters[axis].width <= MAX_AXIS_TAPS for axis in separate):
        return [fused, *passes]
    return [*passes, fused]


def _fusable(filters: dict[int, Filter], most_taps: int) -> list[int]:
    """The innermost axes with short filters, as long as the product of their widths is within `most_taps`."""
    fused, taps = [], 1
    for axis in sorted(filters, reverse=True):
        width = filters[axis].width
        if width <= MAX_AXIS_TAPS and taps * width <= most_taps:
            fused.append(axis)
            taps *= width
    return fused


def _table(each: Filter, arithmetic: Arithmetic) -> AxisTable:
    sources = each.taps(0, each.axis.resized).first[:, None] + np.arange(each.width)
    return AxisTable(
        each.axis.length, each.axis.resized, sources, None if each.only_picks else arithmetic.weights(each)
    )

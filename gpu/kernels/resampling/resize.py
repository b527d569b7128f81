"""Resize: long filters one axis at a time, and short ones together."""

import math
from functools import partial

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.resampling.arithmetic import Arithmetic
from opverify.gpu.kernels.resampling.filter import filter_axis
from opverify.gpu.kernels.resampling.sample import MAX_AXIS_TAPS, MAX_TAPS, gather, interpolate
from opverify.gpu.kernels.resampling.table import Table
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
        gather(build, build.input(), build.output(), (op.x.shape, output.shape), op.remap)
        return
    if ROUND_INTEGERS in op.node.readings and not is_float(output.dtype):
        raise Unsupported("the built-in kernels truncate integers, and the case asks for round_integers")
    leaving = {axis: each.axis for axis, each in op.filters.items() if each.axis.leaves_the_input}
    if not leaving:
        _interpolate(op, build, build.output())
        return
    clamped = build.scratch(output.dtype, output.size)
    _interpolate(op, build, clamped)
    masks = [partial(_inside, leaving[axis]) if axis in leaving else None for axis in range(len(output.shape))]
    gather(build, clamped, build.output(), (output.shape, output.shape), Remap(masks, op.remap.fill))


def _inside(axis: Axis, start: int, stop: int) -> Array:
    positions = np.arange(start, stop)
    return np.where(axis.locate(positions)[2], OUTSIDE, positions)


def _interpolate(op: Resize, build: Builder, target: Storage) -> None:
    arithmetic, passes = _plan(op)
    source, shape = build.input(), list(op.x.shape)
    for axes in passes:
        filters = {axis: op.filters[axis] for axis in axes}
        resized = [filters[a].axis.resized if a in filters else n for a, n in enumerate(shape)]
        result = target if axes is passes[-1] else build.scratch(arithmetic.sum_dtype, math.prod(resized))
        axis, each = axes[0], filters[axes[0]]
        if arithmetic.name == "fixed" or each.width > MAX_AXIS_TAPS:
            lines = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
            first = each.taps(0, each.axis.resized).first
            filter_axis(build, source, result, lines, first, arithmetic.weights(each), arithmetic)
        else:
            tables = [
                _table(filters[a], arithmetic) if a in filters else Table.unchanged(n) for a, n in enumerate(shape)
            ]
            interpolate(build, source, result, tables, arithmetic)
        source, shape = result, resized


def _plan(op: Resize) -> tuple[Arithmetic, list[list[int]]]:
    """How to add, and the axes of each pass."""
    filters = op.filters
    # Channels that fill no vector are loaded one by one, which is too slow for a whole volume.
    channels = math.prod(op.x.shape[max(filters) + 1 :])
    together = _fusable(filters, MAX_TAPS if channels == 1 or channels % 4 == 0 else _PLANE_TAPS)
    arithmetic = Arithmetic.choose(op.x.dtype, list(filters.values()), in_one_pass=len(together) == len(filters))
    fused = {"split": together, "fixed": []}.get(arithmetic.name, _fusable(filters, _PLANE_TAPS))
    # Shrinking first leaves less to read later, and from the outside in it reads whole rows.
    separate = sorted(filters.keys() - fused, key=lambda a: (filters[a].axis.resized > filters[a].axis.length, a))
    passes = [[axis] for axis in separate]
    if fused:
        shrinks = math.prod(filters[a].axis.resized / filters[a].axis.length for a in fused) < 1
        goes_first = shrinks and all(filters[a].width <= MAX_AXIS_TAPS for a in separate)
        passes.insert(0 if goes_first else len(passes), fused)
    return arithmetic, passes


def _fusable(filters: dict[int, Filter], most_taps: int) -> list[int]:
    """The innermost axes with short filters, as many as have so many taps together."""
    fused: dict[int, Filter] = {}
    for axis, each in sorted(filters.items(), reverse=True):
        if each.width <= MAX_AXIS_TAPS and each.width * math.prod(f.width for f in fused.values()) <= most_taps:
            fused[axis] = each
    return list(fused)


def _table(each: Filter, arithmetic: Arithmetic) -> Table:
    sources = each.taps(0, each.axis.resized).first[:, None] + np.arange(each.width)
    return Table(each.axis.length, each.axis.resized, sources, None if each.only_picks else arithmetic.weights(each))

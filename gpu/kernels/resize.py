"""Resize: long filters one axis at a time, then all short ones in one pass."""

import math
from functools import partial

import numpy as np

from gpu.builder import Builder, Storage
from gpu.families.arithmetic import Arithmetic
from gpu.families.filter import filter_axis
from gpu.families.sample import MAX_AXIS_TAPS, MAX_TAPS, gather, interpolate
from gpu.families.table import Table
from gpu.registry import kernel
from opverify.dtypes import Array, is_float
from opverify.errors import Unsupported
from oracle.ops.resize import Resize
from oracle.readings import ROUND_INTEGERS
from oracle.remap import OUTSIDE, Remap
from oracle.resample.axis import Axis
from oracle.resample.taps import Filter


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
    arithmetic = Arithmetic.choose(op.x.dtype, list(op.filters.values()))
    fused = {} if arithmetic.name == "fixed" else _fusable(op.filters)
    # Shrinking first leaves less to read later, and from the outside in it reads whole rows.
    separate = sorted(
        op.filters.keys() - fused, key=lambda a: (op.filters[a].axis.resized > op.filters[a].axis.length, a)
    )
    source, shape = build.input(), list(op.x.shape)
    for axis in separate:
        each = op.filters[axis]
        lines = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
        shape[axis] = each.axis.resized
        is_last = axis == separate[-1] and not fused
        result = target if is_last else build.scratch(arithmetic.sum_dtype, math.prod(shape))
        first = each.taps(0, each.axis.resized).first
        filter_axis(build, source, result, lines, first, arithmetic.weights(each), arithmetic)
        source = result
    if fused:
        tables = [_table(fused[a], arithmetic) if a in fused else Table.unchanged(n) for a, n in enumerate(shape)]
        interpolate(build, source, target, tables, arithmetic)


def _fusable(filters: dict[int, Filter]) -> dict[int, Filter]:
    """The innermost short filters, as many as one pass can unroll."""
    fused: dict[int, Filter] = {}
    for axis, each in sorted(filters.items(), reverse=True):
        if each.width <= MAX_AXIS_TAPS and each.width * math.prod(f.width for f in fused.values()) <= MAX_TAPS:
            fused[axis] = each
    return fused


def _table(each: Filter, arithmetic: Arithmetic) -> Table:
    sources = each.taps(0, each.axis.resized).first[:, None] + np.arange(each.width)
    return Table(each.axis.length, each.axis.resized, sources, None if each.only_picks else arithmetic.weights(each))

"""Turns interpolated values into integers, deciding those near a step in exact arithmetic."""

import math

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import ROUND_INTEGERS, Reading
from opverify.oracle.ops import FLOAT32_INTEGERS, FLOAT64_INTEGERS
from opverify.oracle.ops.resampling.filters.taps import Filter
from opverify.types.dtypes import Array, saturate

TEN_BIT_WEIGHTS = Reading("ten_bit_weights", "linear Resize of 8-bit integers uses weights of 10 bits")
_WEIGHT_STEPS = 1 << 10
# Lets fixed-point kernels nudge a sum over the step that it would reach in exact arithmetic.
FIXED_POINT_SLACK = 2.0**-15
_PHASES = 4096
"""This many leading outputs hold every phase of a cubic whose denominator is small enough to be exact."""
_FLOAT64_ULP = 2.0**-52
_ROUNDINGS_PER_WEIGHT = 16
"""A generous count for the oracle's own weights."""


def integer_block(node: Node, x: Array, filters: dict[int, Filter], chunk: Chunk, real: Block, largest: float) -> Block:
    """The integers of a chunk. `real` holds its float64 values and their bound. No input is above `largest`."""
    assert real.bound is not None
    dtype = x.dtype.name
    rounds = node.reads(ROUND_INTEGERS)
    to_whole = np.rint if rounds else np.trunc
    # An unknown denominator counts as one that is too large for the tests of exactness below.
    denominator = math.prod(each.weight_denominator or 2**64 for each in filters.values())
    gain = math.prod(_gain(each, chunk[axis].start, chunk[axis].stop) for axis, each in filters.items())
    roundings = sum(each.width + _ROUNDINGS_PER_WEIGHT for each in filters.values())
    oracle_error = largest * gain * roundings * _FLOAT64_ULP
    values = real.values
    if 2 * denominator < FLOAT64_INTEGERS and oracle_error * denominator < 0.25:
        # Every exact value is a multiple of 1/denominator, and float64 is close enough to tell which.
        values = np.rint(values * denominator) / denominator
        whole = saturate(to_whole(values), dtype)
    else:
        whole = saturate(to_whole(values), dtype)
        undecided = np.nonzero(to_whole(values - oracle_error) != to_whole(values + oracle_error))
        if undecided[0].size:
            whole[undecided] = saturate(_exactly(x, filters, chunk, undecided, rounds), dtype)

    slack = real.bound + FIXED_POINT_SLACK
    if _float32_is_exact(filters, denominator, largest):
        # Ties may still round either way.
        slack = np.full_like(slack, 0.25 / denominator if rounds else 0)
    coarse_axes = _coarse_axes(x, filters)
    if coarse_axes and node.reads(TEN_BIT_WEIGHTS):
        slack = slack + coarse_axes / _WEIGHT_STEPS * _local_range(x, filters, chunk)
    low, high = (saturate(to_whole(values + sign * slack), dtype) for sign in (-1, 1))
    return Block(whole, span=(np.minimum(low, whole), np.maximum(high, whole)), unrounded=values)


def _coarse_axes(x: Array, filters: dict[int, Filter]) -> int:
    """How many axes of a plain linear 8-bit Resize have weights that 10 bits do not hold."""
    if x.itemsize > 1 or any(each.cubic_a is not None or each.squeeze != 1 for each in filters.values()):
        return 0
    return sum(_WEIGHT_STEPS % each.axis.denominator != 0 for each in filters.values())


def _local_range(x: Array, filters: dict[int, Filter], chunk: Chunk) -> Array:
    """For each output, how far apart the inputs around it lie. A weight's error moves it by a share of that."""
    lowest = highest = x[tuple(slice(None) if axis in filters else part for axis, part in enumerate(chunk))]
    for axis, each in filters.items():
        # A whole coordinate that comes out a little low reads the element before its own.
        sources = each.taps(chunk[axis].start, chunk[axis].stop).first[:, None] + np.arange(-1, each.width)
        lowest = lowest.take(sources, axis, mode="clip").min(axis + 1)
        highest = highest.take(sources, axis, mode="clip").max(axis + 1)
    return np.asarray(highest.astype(np.float64) - lowest)


def _float32_is_exact(filters: dict[int, Filter], denominator: int, largest: float) -> bool:
    """With steps that are powers of two and short enough sums, no operation rounds."""
    if denominator.bit_count() != 1 or not all(each.axis.is_dyadic for each in filters.values()):
        return False
    gain = math.prod(_gain(each, 0, min(each.axis.resized, _PHASES)) for each in filters.values())
    return 2 * denominator * max(largest * gain, 1) < FLOAT32_INTEGERS


def _gain(each: Filter, start: int, stop: int) -> float:
    """The most that the filter can magnify an input, for the outputs from start to stop."""
    return float(np.abs(each.taps(start, stop).weights).sum(1).max())


def _exactly(x: Array, filters: dict[int, Filter], chunk: Chunk, wanted: tuple[Array, ...], rounds: bool) -> Array:
    """Python integers for the `wanted` positions of the chunk, computed on the smallest grid that holds them."""
    grid, places = zip(*(np.unique(positions, return_inverse=True) for positions in wanted), strict=True)
    needed = [positions + part.start for positions, part in zip(grid, chunk, strict=True)]
    passes = {}
    for axis, each in filters.items():
        taps = each.exact_taps(needed[axis])
        sources = taps.first[:, None] + np.arange(taps.weights.shape[1])
        needed[axis], slots = np.unique(sources, return_inverse=True)
        common = np.array([math.lcm(*(weight.denominator for weight in row)) for row in taps.weights], object)
        numerators = np.frompyfunc(int, 1, 1)(taps.weights * common[:, None])
        passes[axis] = slots.reshape(sources.shape), numerators, common

    totals = x[np.ix_(*needed)].astype(object)
    divisors: Array = np.ones(places[0].size, object)
    for axis, (slots, numerators, common) in passes.items():
        totals = np.moveaxis((np.moveaxis(totals, axis, -1)[..., slots] * numerators).sum(-1), -1, axis)
        divisors = divisors * common[places[axis]]
    totals = totals[places]
    quotients, rests = abs(totals) // divisors, abs(totals) % divisors
    if rounds:
        # Half to even: adding the quotient's last bit makes a tie round up only if the quotient is odd.
        quotients += (2 * rests + quotients % 2 > divisors).astype(object)
    return np.asarray(np.sign(totals) * quotients)

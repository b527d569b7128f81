"""The error of a sum, taken from its data.

Roundings that scatter add up like a random walk, and the bound follows from the total and the terms' norm. Roundings
that lean one way lose more. No formula bounds those tightly, so a second look replays the real terms.

A sum's "natural size" is hypot(total, norm): the size at which it rounds, even if its terms happen to cancel.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from opverify.oracle.bounds.estimate import Error, Estimate, finite_or_zero, relative, rounded
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses, replay
from opverify.oracle.bounds.rounding import Rounding
from opverify.oracle.compute.chunks import Chunk, in_parallel
from opverify.oracle.core.readings import DIRECTED_ROUNDING, SINGLE_ACCUMULATOR
from opverify.types.dtypes import Array

_SPREADS = 2.5
"""The bound, in units of a random walk's usual reach. Honest errors on noise reach about one, and seldom two."""
_NEAREST_MARGIN, _DIRECTED_MARGIN = 2, 1.25
"""Factors on the replayed losses, for the orders that were not replayed. Directed losses vary less with the order."""
_LARGEST_MARGIN, _LARGEST_DIRECTED_LOSS = 1 / 16, 1 / 4
"""Caps, as shares of the natural size. Larger allowances would explain any output, even zeros."""
_DETOUR = 2
"""On noise the root mean square of the partial sums stays below this many times the natural size."""
_HANDFUL = 4
_LONGEST_REPLAYED = 1 << 23
"""Replaying a sum of more terms would take too much memory."""
_TERMS_PER_BATCH = 1 << 18
_SMALLEST_SAFE_SQUARE = 1e-280
"""A smaller sum of squares may have lost terms to underflow in float64."""
Listing = Callable[[Array], Array]
"""Given the flat positions of some sums, their terms in float64: the summed axes first, and the sums last."""


@dataclass(frozen=True)
class Sums:
    """Many sums, each of `count` terms."""

    total: Array
    norm: Array
    """The root of the sum of the squared terms."""
    count: Any
    """An int, or an array that broadcasts to the totals."""
    losses: Callable[[], Losses]
    """Called only for a second look. Its arrays have the shape of the totals."""
    roundings: int = 0
    """How often each term has been rounded before it is added: once, if it is a product."""
    magnitudes: Callable[[], Array] | None = None
    """The sums of the terms' magnitudes. Called only near overflow, where the norm would overstate them."""


def summed(precision: Precision, sums: Sums) -> Estimate:
    """The totals, with the error of adding their terms in any natural order."""
    exact = Estimate(precision, sums.total)
    if not precision.tracks_errors:
        return exact
    longest = int(np.max(sums.count, initial=0))
    if longest > 1:
        precision.node.sum_lengths.add(longest)
    error = spread(precision, sums.total, sums.norm, sums.count, sums.roundings)
    shift = None
    if longest > 1 and precision.node.second_look is not None:
        error, shift = _leaning(precision, sums, error)
    error += sums.count * precision.underflow

    def reach() -> Array:
        """The terms of one sign add up to no more than this."""
        magnitudes = sums.magnitudes() if sums.magnitudes else np.sqrt(sums.count) * sums.norm
        return np.asarray(magnitudes / 2 + np.abs(sums.total) / 2 + error)

    is_in_range = 2 * math.sqrt(longest) * sums.norm.max(initial=0) < precision.largest
    result = rounded([exact], sums.total, lambda: error, reach=None if is_in_range else reach)
    return result if shift is None else replace(result, value=result.value + shift)


def spread(precision: Precision, total: Array, norm: Array, count: Any, roundings: int) -> Array:
    """What scattered roundings may lose.

    Each addition rounds at the size of its partial sum. On the way from 0 to the total, in any order that does not
    follow the values, the mean square of those is at most total**2 / 3 + norm**2 / 2.
    """
    steps = np.maximum(count - 1, 0) + 2 * roundings
    typical = relative(total, math.sqrt(2 / 3))
    typical += norm
    typical *= _SPREADS * precision.roundoff * np.sqrt(steps / 2)
    return typical


def _leaning(precision: Precision, sums: Sums, scattered: Array) -> tuple[Array, Array | None]:
    """The error after a replay, and how far a directed rounding moves the middle of the interval.

    `scattered` is the bound without a replay.
    """
    node = precision.node
    assert node.second_look is not None
    rounding = node.second_look.rounding
    size = np.hypot(sums.total, sums.norm)
    losses = sums.losses() if np.max(sums.count) <= _LONGEST_REPLAYED else _unreplayed(precision, sums.count, size)

    # Rounding to nearest: the scatter of the real partial sums, or their drift with a margin.
    error = np.maximum(scattered, _SPREADS * precision.roundoff * losses.scatter)
    margin = np.fmin((_NEAREST_MARGIN - 1) * losses.nearest, _LARGEST_MARGIN * size)
    error = np.maximum(error, losses.nearest + margin + scattered / 2)
    if precision.is_short and not node.reads(DIRECTED_ROUNDING):
        return error, None

    directed_loss = np.fmin(_DIRECTED_MARGIN * losses.directed, _LARGEST_DIRECTED_LOSS * size)
    directed_error = np.maximum(error, scattered + directed_loss)
    if rounding is Rounding.NEAREST:
        # Where partial sums far exceed the total, as on sorted data, the order decides which way "toward zero" is.
        # The output cannot then be asked to lean in a known direction, so it gets the directed error without that.
        has_no_direction = losses.scatter > _DETOUR * np.sqrt(sums.count) * size
        return np.where(has_no_direction, directed_error, error), None
    direction = 1 if rounding is Rounding.ONE_WAY else -finite_or_zero(sums.total / size)
    shift = directed_loss * direction / 2
    return np.asarray(directed_error - np.abs(shift)), shift


def _unreplayed(precision: Precision, count: Any, size: Array) -> Losses:
    """For sums whose replay would take too much memory. One running total may lose all that its length allows."""
    nothing = np.zeros(size.shape)
    if not precision.node.reads(SINGLE_ACCUMULATOR):
        return Losses(nothing, nothing, nothing)
    return Losses(nothing, np.minimum(precision.roundoff * count / 2, _LARGEST_DIRECTED_LOSS) * size, nothing)


def replayed(precision: Precision, listing: Listing, counts: Array, may_be_scaled: bool = False) -> Losses:
    """Replays every sum. `counts` holds the number of terms of each, and gives the result its shape."""
    # Sums of like length are replayed together. One of a single term loses nothing.
    longest_first = np.argsort(-counts.ravel(), kind="stable")[: np.count_nonzero(counts > 1)]
    batches: list[Chunk] = []
    start = 0
    while start < longest_first.size:
        stop = start + max(_TERMS_PER_BATCH // int(counts.flat[longest_first[start]]), 1)
        batches.append((slice(start, stop),))
        start = stop
    results = np.zeros((3, counts.size))
    each_batch = in_parallel(batches, lambda batch: replay(listing(longest_first[batch]), precision, may_be_scaled))
    for batch, losses in zip(batches, each_batch, strict=True):
        results[:, longest_first[batch]] = losses.arrays
    return Losses(*results.reshape(3, *counts.shape))


def norm_from(squares: Array, magnitudes: Callable[[], Array] | None = None) -> Array:
    """The root of sums of `squares`.

    Where those leave float64's range, `magnitudes()`, the sums of the terms' magnitudes, stand in for the norm.
    """
    norm = np.asarray(np.sqrt(squares))
    if magnitudes is None:
        return norm
    is_in_range = (squares > _SMALLEST_SAFE_SQUARE) & (squares < np.inf)
    return norm if is_in_range.all() else np.where(is_in_range, norm, magnitudes())


def sum_of(precision: Precision, terms: Sequence[Array], is_scaled: bool = False) -> tuple[Estimate, Array]:
    """The sum of arrays that broadcast together, and its natural size. `is_scaled`: each may be multiplied first."""
    total = np.asarray(reduce(np.add, terms))
    if not precision.tracks_errors:
        return Estimate(precision, total), total

    def listing(positions: Array) -> Array:
        return np.array([np.broadcast_to(term, total.shape).flat[positions] for term in terms])

    def losses() -> Losses:
        return replayed(precision, listing, np.full(total.shape, len(terms)), is_scaled)

    def magnitudes() -> Array:
        return np.asarray(reduce(np.add, map(np.abs, terms)))

    # For a handful of terms the magnitudes serve as well as the norm, and are quicker to get.
    norm = magnitudes() if len(terms) <= _HANDFUL else norm_from(reduce(np.add, map(np.square, terms)), magnitudes)
    return summed(precision, Sums(total, norm, len(terms), losses, int(is_scaled), magnitudes)), norm


def matmul(left: Estimate, right: Estimate) -> Estimate:
    """The product of stacks of matrices that carry errors of their own, as the steps of a fused operator do."""
    precision, count = left.precision, left.value.shape[-1]
    total = left.value @ right.value
    if not precision.tracks_errors:
        return Estimate(precision, total)
    *stack, rows, columns = total.shape

    def listing(positions: Array) -> Array:
        *matrix, row, column = np.unravel_index(positions, total.shape)
        from_left = np.broadcast_to(left.value, (*stack, rows, count))[*matrix, row]
        from_right = np.broadcast_to(right.value.mT, (*stack, columns, count))[*matrix, column]
        return np.asarray((from_left * from_right).T)

    def losses() -> Losses:
        return replayed(precision, listing, np.full(total.shape, count), may_be_scaled=True)

    def inherited() -> Error:
        left_error, right_error = (np.broadcast_to(each.error, each.value.shape) for each in (left, right))
        error = np.abs(left.value) @ right_error + left_error @ (np.abs(right.value) + right_error)
        return np.asarray(np.nan_to_num(error, nan=np.inf, posinf=np.inf))

    norm = norm_from(np.square(left.value) @ np.square(right.value), lambda: np.abs(left.value) @ np.abs(right.value))
    result = summed(precision, Sums(total, norm, count, losses, roundings=1))
    # An overflow in an operand spoils its whole row, or column, of the product.
    overflows = result.overflows
    for operand, axis in ((left, -1), (right, -2)):
        if operand.overflows is not False:
            marks = np.broadcast_to(operand.overflows, operand.value.shape)
            overflows = np.asarray(overflows | marks.any(axis, keepdims=True))
    result = replace(result, overflows=overflows)
    return result if left.is_exact and right.is_exact else result.off_by(inherited)


def worst_share(precision: Precision, count: int) -> float:
    """The error of a sum that cannot be replayed, as a share of the sum of its terms' magnitudes.

    It serves the taps of an interpolation, whose weights are not known exactly. `count` roundings are the worst case.
    Terms of like size lose at most 3/8 of that when they all round the same way, and 4 sqrt(count) covers the scatter
    of unlike ones.
    """
    return precision.roundoff * min(count, 0.375 * count + 4 * math.sqrt(count))

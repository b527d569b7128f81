"""Dot products of vectors that carry errors, as in a projection and in the scores.

These sums are too many to replay, and their errors are themselves inputs of later sums. So they get one bound that
covers both scattered roundings and terms of one sign.
"""

import math
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import spread
from opverify.oracle.compute.jit import loop_input
from opverify.oracle.ops.attention.loops import ErrorShares, squares_to_errors
from opverify.types.dtypes import Array

SCATTER = 2
"""A sum of unrelated errors stays within this many times the root of the sum of their bounds' squares."""
_SCALE_ULPS, _SHORT_SCALE_ULPS = 8, 1
"""A kernel may work out the scale from a root and a quotient. In 16 bits it is only rounded."""
_CHANCE = 4
"""Terms of random signs seldom add up to more than this many times their norm."""


@dataclass(frozen=True)
class Vectors:
    """One side of the products, as a matrix [vector, channel], with what their bounds need."""

    value: Array
    squares: Array | None = None
    """Of the elements, each raised where needed so that its error is at most `share` of the root."""
    share: Array | None = None
    """[vector]: the relative error of each vector. None if all are exact."""
    is_lost: Array | None = None
    """[vector]: whether a reading lets an element be anything."""
    leaning: Array | None = None
    """Of the elements on the right side of the products: errors that may all have one sign, and so do not scatter."""

    @classmethod
    def of(cls, x: Estimate) -> "Vectors":
        if not x.precision.tracks_errors:
            return cls(x.value)
        squares = np.square(finite_or_zero(x.value))
        if x.is_exact and x.overflows is False:
            return cls(x.value, squares)
        error = np.broadcast_to(x.error, x.value.shape)
        is_lost = np.asarray((np.isinf(error) | x.overflows).any(-1))
        error = finite_or_zero(error)
        error_norm = np.linalg.norm(error, axis=-1)
        share = finite_or_zero(error_norm / (np.sqrt(squares.sum(-1)) + error_norm))
        squares = np.maximum(squares, np.square(finite_or_zero(error / share[:, None])))
        return cls(x.value, squares, share, is_lost if is_lost.any() else None)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in vars(self).values() if each is not None)

    def __getitem__(self, vectors: slice) -> "Vectors":
        cut = itemgetter(vectors)
        others = (
            None if each is None else cut(each) for each in (self.squares, self.share, self.is_lost, self.leaning)
        )
        return Vectors(cut(self.value), *others)


def dot_products(precision: Precision, left: Vectors, right: Vectors, scale: float | None = None) -> Estimate:
    """[left, right]. A `scale` may be applied to either side, in part to both, or to the result."""
    factor = 1.0 if scale is None else scale
    total = (left.value * factor) @ right.value.T
    if left.squares is None or right.squares is None:
        return Estimate(precision, total)
    count = left.value.shape[1]
    squares = partial(np.matmul, left.squares * factor**2, right.squares.T)
    leaning = np.empty((0, 0)) if right.leaning is None else abs(factor) * np.sqrt(left.squares) @ right.leaning.T
    left_shares, right_shares = (
        np.zeros(len(each.value)) if each.share is None else each.share for each in (left, right)
    )
    error = squares()
    shares = _error_shares(precision, scale, left.squares, right.squares)
    totals, left_shares, right_shares, leaning = map(loop_input, (total, left_shares, right_shares, leaning))
    largest_norm = squares_to_errors(error, totals, left_shares, right_shares, leaning, shares)

    # A kernel may add up the products before it scales them.
    limit = precision.largest * min(abs(factor), 1)
    if factor and not math.sqrt(count) * largest_norm < limit:
        may_overflow = ~((np.sqrt(count * squares()) + np.abs(total)) / 2 < limit)
        if may_overflow.any() and precision.may_break_down():
            error[may_overflow] = np.inf
    if left.is_lost is not None:
        error[left.is_lost] = np.inf
    if right.is_lost is not None:
        error[:, right.is_lost] = np.inf
    return Estimate(precision, total, error)


def _error_shares(precision: Precision, scale: float | None, *squares: Array) -> ErrorShares:
    """`squares` are those of the two sides."""
    count = squares[0].shape[1]
    of_magnitude, of_norm = spread(
        precision, np.array([1.0, 0]), np.array([0, 1.0]), count, roundings=1 if scale is None else 3
    )
    floor = count * precision.underflow
    if scale is not None:
        of_magnitude += precision.ulp * (_SHORT_SCALE_ULPS if precision.is_short else _SCALE_ULPS)
        floor *= 1 + abs(scale) + sum(math.sqrt(side.max(initial=0)) for side in squares)
    # Terms of one sign may all round the same way, which loses up to half a roundoff of the total for each.
    of_excess = precision.roundoff * count / 2 if count > _CHANCE**2 else 0
    return ErrorShares(*map(float, (of_magnitude, of_norm, of_excess, _CHANCE, SCATTER, floor)))

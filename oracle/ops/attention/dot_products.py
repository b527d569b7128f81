"""Dot products of vectors that carry errors, as in a projection and in the scores.

These sums are too many to replay, and their errors are themselves inputs of later sums. So they get one bound that
covers both scattered roundings and terms of one sign.
"""

import math
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import spread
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
    norm = (left.squares * factor**2) @ right.squares.T
    np.sqrt(norm, out=norm)
    magnitude = np.abs(total)
    error = spread(precision, total, norm, count, roundings=1 if scale is None else 3)
    if scale is not None:
        error += magnitude * (precision.ulp * (_SHORT_SCALE_ULPS if precision.is_short else _SCALE_ULPS))
    largest_norm = float(norm.max(initial=0))

    if left.share is not None or right.share is not None:
        # Errors that differ from channel to channel scatter. Those that are alike scale the total.
        inherited = SCATTER * norm + magnitude
        inherited *= (0 if left.share is None else left.share[:, None]) + (0 if right.share is None else right.share)
        error += inherited
    if right.leaning is not None:
        error += abs(factor) * np.sqrt(left.squares) @ right.leaning.T
    if count > _CHANCE**2:
        # Terms of one sign may all round the same way, which loses up to half a roundoff of the total for each.
        excess = magnitude - _CHANCE * norm
        np.maximum(excess, 0, out=excess)
        excess *= precision.roundoff * count / 2
        error += excess
    largest_elements = (math.sqrt(side.max(initial=0)) for side in (left.squares, right.squares))
    error += count * precision.underflow * (1 if scale is None else 1 + abs(factor) + sum(largest_elements))

    error = finite_or_zero(error)
    # A kernel may add up the products before it scales them.
    limit = precision.largest * min(abs(factor), 1)
    if factor and not math.sqrt(count) * largest_norm < limit:
        may_overflow = ~((math.sqrt(count) * norm + magnitude) / 2 < limit)
        if may_overflow.any() and precision.may_break_down():
            error[may_overflow] = np.inf
    if left.is_lost is not None:
        error[left.is_lost] = np.inf
    if right.is_lost is not None:
        error[:, right.is_lost] = np.inf
    return Estimate(precision, total, error)

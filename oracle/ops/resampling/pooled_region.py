"""The bins of one of RoiAlign's regions, and their bound."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product, starmap
from typing import Literal

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import worst_share
from opverify.oracle.compute.arrays import same_values
from opverify.oracle.compute.chunks import Chunk, chunk_shape, split
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.types.dtypes import Array, float_info

Pooling = Literal["mean", "largest sample", "largest corner"]
"""A corner is one of the four weighted elements that add up to a sample."""
_WEIGHT_ROUNDINGS = 10
"""Those of a corner's weight and product, and of the division by the count."""


@dataclass(frozen=True)
class Span:
    """One region along one axis of `length`. It is cut into `bins`, and each of those has `samples`."""

    length: int
    start: float
    size: float
    bins: int
    samples: int
    slack: float
    """How far rounding may move a coordinate."""

    def taps(self, cut: slice, shift: int) -> list[tuple[Array, Array]]:
        """For the samples of the bins in `cut`, moved by `shift` slacks: both neighbours, each with its weight."""
        steps = np.arange(cut.start * self.samples, cut.stop * self.samples) + 0.5
        at = self.start + steps * (self.size / (self.bins * self.samples)) + shift * self.slack
        # A sample within one element of the input takes the value at its edge. One further out is 0.
        is_inside = (at >= -1) & (at <= self.length)
        at = at.clip(0, self.length - 1)
        low = at.astype(np.int64)
        return [(low, (1 - at + low) * is_inside), (np.minimum(low + 1, self.length - 1), (at - low) * is_inside)]


class PooledRegion:
    """The `bins` of some `planes`. Each array is [plane, bin row, bin column]."""

    def __init__(self, precision: Precision, pooling: Pooling, planes: Array, spans: Sequence[Span], bins: Chunk):
        self._precision, self._pooling, self._planes, self._spans, self._bins = precision, pooling, planes, spans, bins
        self._count = math.prod(span.samples for span in spans)

    @cached_property
    def values(self) -> Array:
        return self._pooled(self._samples)

    @cached_property
    def magnitudes(self) -> Array:
        """What the values would be if no terms cancelled."""
        return self._pooled(lambda planes: self._samples(np.abs(planes)))

    @property
    def size(self) -> Array:
        """The natural size: for a mean, about the norm of its terms."""
        return np.asarray(self.magnitudes / math.sqrt(max(self._count, 1) if self._pooling == "mean" else 1))

    @cached_property
    def bound(self) -> Array:
        def moves(planes: Array) -> Array:
            """How far rounded coordinates can move each sample. That includes its crossing to the outside."""
            exact = self._samples(planes)
            return reduce(np.maximum, (finite_or_zero(np.abs(each - exact)) for each in self._moved_samples(planes)))

        precision, terms = self._precision, 4 * self._count if self._pooling == "mean" else 4
        share = worst_share(precision, terms) + _WEIGHT_ROUNDINGS * precision.roundoff
        magnitudes = self.magnitudes
        if not np.isfinite(magnitudes).all():
            magnitudes = self._pooled(lambda planes: self._samples(np.abs(finite_or_zero(planes))))
        near_zero = terms * precision.underflow + precision.flushed_below
        return np.asarray(self._pooled(moves) + share * finite_or_zero(magnitudes) + near_zero)

    def explains(self, actual: Array, dtype: str) -> Array:
        """Marks the elements of an output of `dtype` that are within the bound, or excused."""
        info = float_info(dtype)
        allowed = self.bound + float(info.eps) * finite_or_zero(np.abs(self.values)) + float(info.smallest_subnormal)
        is_close = same_values(actual, self.values) | (np.abs(actual - self.values) <= allowed)
        return np.asarray(is_close | self.excuses(actual))

    def excuses(self, actual: Array) -> Array:
        """Marks the elements that NaN, an infinity or an overflow accounts for."""

        def undecided(planes: Array) -> Array:
            """Where rounding decides whether a weight is zero, and so whether NaN or an infinity is read."""
            exact = self._samples(planes)
            changes = (~same_values(each, exact) & ~np.isfinite(each + exact) for each in self._moved_samples(planes))
            return np.asarray(reduce(np.logical_or, changes))

        def near_non_finite(planes: Array) -> Array:
            return reduce(np.add, self._moved_samples(~np.isfinite(planes)))

        safe = self._precision.largest / (4 * max(self._count, 1))
        is_unsafe = ~(np.abs(self._planes).max((1, 2), keepdims=True).astype(np.float64) < safe)
        if not is_unsafe.any():
            return np.zeros(actual.shape, bool)
        excused = self._pooled(undecided) > 0
        if self._precision.node.reads(NON_FINITE_SPREADS):
            # A sample outside the input may read any element of its plane, with a weight of zero.
            excused |= is_unsafe & ~np.isfinite(actual)
            if self._pooling != "mean":
                # A loop that compares and keeps may skip a NaN, or the elements before it.
                excused |= self._pooled(near_non_finite) > 0
        return np.asarray(excused)

    def _pooled(self, of_samples: Callable[[Array], Array]) -> Array:
        """`of_samples` is given a few planes at a time, and returns a number for each of their samples."""
        results = np.zeros((len(self._planes), *chunk_shape(self._bins)))
        if not self._count:
            return results
        by_bin = (-1, results.shape[1], self._spans[0].samples, results.shape[2], self._spans[1].samples)
        for some, _ in split((len(results), math.prod(by_bin[1:])), uncut=[1]):
            samples = of_samples(self._planes[some]).reshape(by_bin)
            results[some] = samples.mean((2, 4)) if self._pooling == "mean" else samples.max((2, 4))
        return results

    def _moved_samples(self, planes: Array) -> Iterator[Array]:
        return (self._samples(planes, shifts) for shifts in product((-1, 1), repeat=2))

    def _samples(self, planes: Array, shifts: Sequence[int] = (0, 0)) -> Array:
        def corner(row: tuple[Array, Array], column: tuple[Array, Array]) -> Array:
            weights = row[1][:, None] * column[1]
            terms = planes[:, row[0][:, None], column[0]] * weights
            terms[:, weights == 0] = 0
            return np.asarray(terms)

        corners = starmap(corner, product(*map(Span.taps, self._spans, self._bins, shifts)))
        return reduce(np.maximum if self._pooling == "largest corner" else np.add, corners)

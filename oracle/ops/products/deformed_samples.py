"""Linear interpolation of a convolution's input at the places that DeformConv's offsets give."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from opverify.oracle.bounds.estimate import finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.types.dtypes import Array

_FAR_OUTSIDE = 2.0**40


class Samples:
    """Every array broadcasts to [channel, tap, window]. Outside the input lie zeros."""

    def __init__(self, x: Array, planes: Array, origins: Sequence[Array], offsets: Sequence[Array], mask: Array):
        """`planes` counts x's images and channels together. `origins` and `offsets` have an entry for each axis."""
        self._x, self._planes, self._mask = x, planes, mask
        self._is_lost = reduce(np.logical_or, map(np.isnan, offsets))
        self._is_unbounded = ~reduce(np.logical_and, map(np.isfinite, offsets))
        self._offsets = [np.clip(np.nan_to_num(each), -_FAR_OUTSIDE, _FAR_OUTSIDE) for each in offsets]
        self._origins = origins
        self._fractions = [each - np.floor(each) for each in self._offsets]

    def _corners(self) -> Iterator[tuple[tuple[int, ...], list[Array], Array]]:
        """For each corner of a sample's cell: 0 or 1 on each axis, its weight on each axis, and x there."""
        lengths = self._x.shape[2:]
        lows = [
            origin + np.floor(offset).astype(np.int64)
            for origin, offset in zip(self._origins, self._offsets, strict=True)
        ]
        for sides in itertools.product((0, 1), repeat=len(lengths)):
            place, inside = np.zeros((), np.int64), np.ones((), bool)
            for low, side, length in zip(lows, sides, lengths, strict=True):
                inside = inside & (low + side >= 0) & (low + side < length)
                place = place * length + np.clip(low + side, 0, length - 1)
            weights = [each if side else 1 - each for each, side in zip(self._fractions, sides, strict=True)]
            at = self._planes * math.prod(lengths) + place
            values = self._x.reshape(-1).take(at).astype(np.float64) if self._x.size else np.zeros(at.shape)
            yield sides, weights, np.where(inside, values, 0)

    def values(self) -> Array:
        """A corner of weight 0 has no effect, whatever it holds."""
        total = np.zeros(())
        for _, weights, x in self._corners():
            weight = reduce(np.multiply, weights)
            total = total + np.where(weight == 0, 0, x * weight)
        return np.where(self._is_lost, np.nan, total * self._mask)

    def errors(self, precision: Precision) -> Array:
        """What rounding the coordinates does on the slopes of a cell, and the roundings of the interpolation."""
        rank = len(self._origins)
        magnitudes, slopes = np.zeros(()), [np.zeros(())] * rank
        for sides, weights, x in self._corners():
            finite = finite_or_zero(x)
            magnitudes = magnitudes + np.abs(finite)
            for axis, side in enumerate(sides):
                across = reduce(np.multiply, weights[:axis] + weights[axis + 1 :], np.asarray(1.0 if side else -1.0))
                slopes[axis] = slopes[axis] + finite * across
        error = (rank + 2) * precision.ulp * magnitudes + 2**rank * precision.underflow + precision.flushed_below
        for origin, offset, slope in zip(self._origins, self._offsets, slopes, strict=True):
            error += np.abs(slope) * (precision.ulp * (np.abs(origin) + np.abs(offset) + 1))
        error *= np.abs(finite_or_zero(self._mask))
        return finite_or_zero(np.asarray(error + precision.underflow + precision.flushed_below * magnitudes))

    def breakdowns(self, precision: Precision) -> Array:
        """1 where an implementation may meet a number that is not finite on the way to a sample, and otherwise 0."""
        reach = sum(np.abs(x) for _, _, x in self._corners()) * np.maximum(np.abs(self._mask), 1)
        return np.asarray(~(reach <= precision.largest) | self._is_unbounded, np.float64)

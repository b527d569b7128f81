"""The weights with which an axis's outputs read its inputs, and how far float32 may move them."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from opverify.caching import cached_property
from opverify.errors import InvalidCase
from opverify.oracle.compute.table_cache import array_cache
from opverify.oracle.ops import FLOAT64_INTEGERS
from opverify.oracle.ops.resampling.filters.axis import Axis
from opverify.types.dtypes import Array

# A scale is rounded once, a WGSL division may be 2.5 ulp (5 roundings) off, and two sums follow.
_COORDINATE_ROUNDINGS = 8
# The absolute error of a cubic weight, for each unit of a. The terms of a far one reach 20a and then cancel.
_NEAR_ROUNDINGS, _FAR_ROUNDINGS = 12, 64
_USUAL_CUBIC_A = 0.75
"""A smaller |a| is not taken to round less, since the terms without a remain."""
_NEGLIGIBLE_SLOPE = 2.0**-20
"""As a share of the coordinate's drift."""


@dataclass(frozen=True)
class Taps:
    """Output i is the sum over k of weights[i, k] * input[first[i] + k]. Windows lie inside the input."""

    first: Array
    weights: Array


@dataclass(frozen=True)
class Sensitivity:
    """How errors reach output i through the window that starts at first[i]."""

    first: Array
    gains: Array
    """What an error in each input is multiplied by."""
    leaks: Array
    """The error of each weight, in roundings. It multiplies the input's magnitude."""
    slopes: Array
    """What rounding the coordinate multiplies the difference between inputs k + 1 and k by."""


@dataclass(frozen=True)
class Filter:
    """Linear or cubic interpolation along one axis."""

    axis: Axis
    cubic_a: Fraction | None = None
    """None for linear."""
    squeeze: Fraction = Fraction(1)
    """Below 1 under antialias: distances are multiplied by it."""
    exclude_outside: bool = False

    def __hash__(self) -> int:
        """Tables are looked up for every chunk, and hashing a Fraction is slow."""
        return hash((self.axis.length, self.axis.resized, self.axis.step, self.axis.offset))

    @cached_property
    def reach(self) -> int:
        """Taps on each side of the coordinate."""
        return math.ceil(self._radius / self.squeeze)

    @property
    def _radius(self) -> int:
        """The distance from which the kernel is 0."""
        return 1 if self.cubic_a is None else 2

    @property
    def width(self) -> int:
        """Taps per output."""
        return 1 if self.only_picks else min(2 * self.reach, self.axis.length)

    @cached_property
    def only_picks(self) -> bool:
        """Whether every output is exactly one input."""
        return self.axis.length == 1 or (self.axis.is_on_grid and self.squeeze == 1)

    @cached_property
    def weight_denominator(self) -> int | None:
        """A common denominator of all weights, where one is known without computing them."""
        if self.only_picks:
            return 1
        if self.squeeze != 1 or (self.exclude_outside and self.cubic_a is not None):
            return None
        if self.cubic_a is None:
            return self.axis.denominator
        return self.axis.denominator**3 * self.cubic_a.denominator

    @array_cache
    def taps(self, start: int, stop: int) -> Taps:
        floors, rest, _ = self.axis.locate(np.arange(start, stop))
        if self.only_picks:
            return Taps(np.clip(floors, 0, self.axis.length - 1), np.ones((stop - start, 1)))
        weights = self.weights(floors, self._distances(rest, self.reach))
        if not np.isfinite(weights).all():
            raise InvalidCase("attributes.cubic_coeff_a", "with this value the weights of an output sum to 0")
        return Taps(*self._fold(floors, weights))

    def exact_taps(self, positions: Array) -> Taps:
        """With Fractions as weights."""
        floors, rest, _ = self.axis.locate(positions)
        coordinates = np.array([Fraction(int(each), self.axis.denominator) for each in rest])
        offsets = np.arange(1 - self.reach, self.reach + 1).astype(object)
        return Taps(*self._fold(floors, self.weights(floors, (offsets - coordinates[:, None]) * self.squeeze)))

    @array_cache
    def sensitivity(self, start: int, stop: int, roundoff: float) -> Sensitivity:
        """For the outputs from start to stop, whose coordinates are computed with this `roundoff`."""
        floors, rest, _ = self.axis.locate(np.arange(start, stop))
        drift = self._drift(start, stop, roundoff)
        # One more tap on each side, which a drifting coordinate can reach.
        distances = self._distances(rest, self.reach + 1)
        weights = self.weights(floors, distances)
        moved = [np.nan_to_num(self.weights(floors, distances + by) - weights) for by in (drift, -drift)]
        t = np.abs(distances)
        weight_sums = np.abs(self._raw(floors, distances).sum(1))[:, None]
        support = (t < self._radius + drift) / weight_sums
        # a + t * (b - a) rounds at the size of a even where a's weight is nearly 0.
        first, gains = self._fold(floors, np.abs(weights) + np.maximum(*map(np.abs, moved)) + support / 4)
        leaks = support
        if self.cubic_a is not None:
            roundings = np.where(t < 1 - drift, _NEAR_ROUNDINGS, _FAR_ROUNDINGS)
            leaks = support * roundings * max(abs(float(self.cubic_a)), _USUAL_CUBIC_A)
        if self.exclude_outside or self.squeeze != 1:
            # Dividing by the sum hands each weight a share of all their errors.
            leaks = leaks + np.abs(weights) * np.sqrt(np.square(leaks).sum(1))[:, None]
        # Weights sum to 1 wherever the coordinate lies, so summation by parts turns their change into
        # a weighting of the differences between neighbours.
        slopes = np.maximum(*(np.abs(self._fold(floors, each)[1].cumsum(1)) for each in moved))
        # Where the sum has returned to 0, all that is left of it is float64's own rounding.
        slopes[:, -1] = 0
        slopes[slopes < drift * _NEGLIGIBLE_SLOPE] = 0
        return Sensitivity(first, gains, self._fold(floors, leaks)[1], slopes)

    def _drift(self, start: int, stop: int, roundoff: float) -> Array:
        """A column with how far rounding may move each coordinate, in the units of `_distances`."""
        axis = self.axis
        travelled = np.abs(np.arange(start, stop) * (axis.step / axis.denominator))
        size = np.minimum(travelled + abs(axis.offset / axis.denominator) + axis.cancelled, 4 * axis.length) + 1
        return np.asarray(np.minimum(_COORDINATE_ROUNDINGS * roundoff * size, 1)[:, None] * float(self.squeeze))

    def _distances(self, rest: Array, reach: int) -> Array:
        """From each coordinate to its taps. One division of integers, so that 1 and 2 come out exact."""
        denominator = self.axis.denominator * self.squeeze.denominator
        offsets = np.arange(1 - reach, reach + 1)
        if denominator * (reach + 1) >= FLOAT64_INTEGERS:
            offsets, rest = offsets.astype(object), rest.astype(object)
        numerators = (offsets * self.axis.denominator - rest[:, None]) * self.squeeze.numerator
        return np.asarray(numerators / denominator, np.float64)

    def weights(self, floors: Array, distances: Array) -> Array:
        """Normalised weights, for distances in floats or in Fractions."""
        weights = self._raw(floors, distances)
        with np.errstate(all="ignore"):
            return np.asarray(weights / weights.sum(1, keepdims=True))

    def _raw(self, floors: Array, distances: Array) -> Array:
        """The weights before they are normalised. `0 * t` is a zero of t's own kind, float or Fraction."""
        t = np.abs(distances)
        if self.cubic_a is None:
            weights = np.maximum(1 - t, 0 * t)
        else:
            a = self.cubic_a if t.dtype == object else float(self.cubic_a)
            # Keys' kernel, factored so that its zeros are exact.
            near, far = (t - 1) * ((a + 2) * t * t - t - 1), a * (t - 1) * (t - 2) ** 2
            weights = np.where(t <= 1, near, np.where(t < 2, far, 0 * t))
        if self.exclude_outside:
            weights = weights * self.inside(floors, t.shape[1])
        return np.asarray(weights)

    def inside(self, floors: Array, count: int) -> Array:
        """Marks which of each output's `count` taps lie inside the input."""
        sources = self._sources(floors, count)
        return np.asarray((sources >= 0) & (sources < self.axis.length))

    @staticmethod
    def _sources(floors: Array, count: int) -> Array:
        return floors[:, None] + np.arange(1 - count // 2, count // 2 + 1)

    def _fold(self, floors: Array, weights: Array) -> tuple[Array, Array]:
        """Adds the taps beyond an edge to the edge's own, and moves the window inside."""
        length, count = self.axis.length, weights.shape[1]
        width = min(count, length)
        starts = floors + (1 - count // 2)
        first = np.minimum(np.maximum(starts, 0), length - width)
        edge = np.flatnonzero((first != starts) | (width < count))
        folded = weights[:, :width].copy()
        folded[edge] = 0
        slots = np.minimum(np.maximum(self._sources(floors[edge], count), 0), length - 1) - first[edge, None]
        np.add.at(folded, (edge[:, None], slots), weights[edge])
        return first, folded

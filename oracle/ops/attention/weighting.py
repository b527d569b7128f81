"""The softmax of scores, and the mean of values that it weights.

Errors `d` in the scores move a mean `y` by about `sum(p * d * (v - y))`. What all scores share therefore cancels, and
so does the error of a key that has all of the weight.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.functions import exp_share
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import Sums, summed
from opverify.oracle.compute.chunks import split
from opverify.oracle.ops.attention.dot_products import SCATTER, Vectors
from opverify.types.dtypes import Array, float_info, round_floats

_LINEAR_UP_TO = 0.25
"""Up to this error in a score, the error of its weight is in proportion."""
_WITH_SUBTRACTION = 1.25
"""Rounding score - peak loses a quarter of what WGSL allows exp for an argument of that size."""
_SHORT_RESCALES = 2
"""In 16 bits, an online softmax's rescalings are charged as this many further exponentials."""
_FINE_MARGIN = 6
"""On what unrelated errors of float32's size add up to, for what they have in common, such as a bias of exp."""
LossesOf = Callable[[Array, Array], Losses]
"""Replays the sums that have these totals and norms."""


class Values:
    """The values of one head, [key, channel], with what the bounds of their means need."""

    def __init__(self, values: Estimate, leaning: Array | None, keys: Vectors, dtype: str) -> None:
        """`leaning` has those of the values' errors that may all have one sign."""
        self.leaning = leaning
        self.has_leaning_key = None if keys.leaning is None else np.asarray(keys.leaning.any(1))
        self.given = values.value
        self.finite = finite_or_zero(values.value)
        self._estimate = values
        self._keys = keys.value
        self._dtype = dtype

    @cached_property
    def squares(self) -> Array:
        return np.asarray(np.square(self.finite))

    @cached_property
    def error(self) -> Array | None:
        values = self._estimate
        return None if values.is_exact else finite_or_zero(np.broadcast_to(values.error, values.value.shape))

    @cached_property
    def lost_channels(self) -> Array:
        """Where a reading lets some value be anything."""
        values = self._estimate
        return np.asarray(np.broadcast_to(np.isinf(values.error) | values.overflows, values.value.shape).any(0))

    @cached_property
    def rounding(self) -> Array:
        """What keeping them in the tensors' dtype changes. After a bias, that leans the same way for many keys."""
        return finite_or_zero(round_floats(self.finite, self._dtype).astype(np.float64) - self.finite)

    @cached_property
    def common_share(self) -> Array:
        """[channel]: the relative error that every value has, and which equal values would have alike."""
        assert self.error is not None
        return finite_or_zero(np.fmin.reduce(self.error / np.abs(self.finite), 0, initial=np.inf))

    @cached_property
    def extremes(self) -> tuple[Array, Array]:
        """[channel]: no mean lies outside these, however wrong its weights are."""
        return self.finite.min(0, initial=0), self.finite.max(0, initial=0)

    @cached_property
    def total_size(self) -> Array:
        """[channel]: what an error of 1 in every weight adds up to."""
        return np.asarray(SCATTER * np.sqrt(self.squares.sum(0)) + np.abs(self.finite.sum(0)))

    @cached_property
    def likeness(self) -> Array:
        """[channel]: how far the values vary with the keys, beyond chance.

        Keys that are alike get like errors, and those add up instead of scattering where the values are alike too.
        """
        count, all_keys = max(len(self.finite), 1), finite_or_zero(self._keys)
        mean_key, mean_value = all_keys.sum(0) / count, self.finite.sum(0) / count
        products = np.zeros((mean_key.size, mean_value.size))
        key_squares, value_squares = 0.0, np.zeros(mean_value.size)
        for some, _ in split(all_keys.shape, uncut=[1]):
            keys, values = all_keys[some] - mean_key, self.finite[some] - mean_value
            products += keys.T @ values
            key_squares += np.square(keys).sum()
            value_squares += np.square(values).sum(0)
        shared = finite_or_zero(np.linalg.norm(products, axis=0) / np.sqrt(key_squares))
        chance = np.sqrt(value_squares / count)
        return np.asarray(np.maximum(shared - chance, 0) / math.sqrt(count))


@dataclass(frozen=True)
class Rounded:
    """What the weights go through beside the working precision."""

    roundoff: float = 0.0
    """Of the dtype that the scores and the probabilities are kept in."""
    underflow: float = 0.0
    is_coarse: bool = False
    """Whether some step loses far more than float32 does. A margin on such errors could hide a fault."""


class _Reach(NamedTuple):
    """How far the errors of the scores can move the probabilities."""

    doubts: Array
    is_wide: Array
    """[row]: where some score's error is beyond _LINEAR_UP_TO."""
    highest: Array
    """[wide row, column]"""


class Weights:
    """The exponentials of masked scores [row, key]. A sink is one more column, which has no value."""

    def __init__(self, scores: Estimate, counts: Array, sinks: Array | None, rounded: Rounded) -> None:
        """`counts` [row, 1] has the number of keys that each row sees. `sinks` [row, 1] has scores."""
        self.precision = scores.precision
        self._keys = scores.value.shape[1]
        self._counts = counts + (sinks is not None)
        self._rounded = rounded
        self._scores = scores
        lowered = scores.value if sinks is None else np.hstack([scores.value, sinks])
        peak = lowered.max(1, keepdims=True, initial=-np.inf)
        self.is_empty = peak == -np.inf
        self.is_nan = ~(peak < np.inf)
        """Infinity minus infinity, too, makes the whole row NaN."""
        self._peak = finite_or_zero(peak)
        self._lowered = lowered - self._peak
        self._lowered[self.is_nan[:, 0]] = -np.inf
        self.terms = np.exp(self._lowered)
        self._total = np.where(self.is_empty | self.is_nan, 1, self.terms.sum(1, keepdims=True))

    def mean(
        self, values: Values, part: tuple[slice, slice], losses: tuple[LossesOf, LossesOf]
    ) -> tuple[Estimate, Array | None]:
        """The weighted means of a part of the values, and their natural sizes.

        `losses` replays the sums of the weighted values, and those of the weights.
        """
        precision, terms = self.precision, self.terms[:, : self._keys]
        total = terms @ values.finite[part]
        y = total / self._total
        if not precision.tracks_errors:
            return Estimate(precision, self._with_non_finite(y, values, part)), None
        norm = np.sqrt(self._squares[:, : self._keys] @ values.squares[part])
        # An online softmax also rounds the sum when it rescales it.
        weighted = summed(precision, Sums(total, norm, self._counts, lambda: losses[0](total, norm), roundings=2))
        mean = weighted / self._denominator(losses[1])
        norm = norm / self._total
        channels = part[1]
        error = mean.error + self._from_scores(y, values, part) + self._from_values(y, values, part)
        error += self._rounded.roundoff * (SCATTER * norm + np.abs(y))
        # Probabilities may underflow, and so may their products with the values.
        error += self._floor * values.total_size[channels] + self._counts * precision.underflow / 2
        error = np.where(self._is_lost | values.lost_channels[channels], np.inf, np.where(self.is_empty, 0, error))
        value = self._with_non_finite(mean.value, values, part)
        return Estimate(precision, value, error, mean.overflows | self._overflows), np.hypot(y, norm)

    def probabilities(self, losses: LossesOf) -> tuple[Estimate, Array | None]:
        """[row, key], and the natural size of each row's."""
        precision, cut = self.precision, np.s_[:, : self._keys]
        if not precision.tracks_errors:
            return Estimate(precision, np.where(self.is_nan, np.nan, self.terms[cut] / self._total)), None
        quotient = Estimate(precision, self.terms[cut]) / self._denominator(losses)
        exact, own = self.terms[cut] / self._total, self._doubts[cut]
        others = self._doubts.sum(1, keepdims=True) - own
        error = quotient.error + own * (1 - exact) + exact * (others + self._rounded.roundoff) + self._floor
        value = np.where(self.is_nan, np.nan, quotient.value)
        size = np.sqrt(self._squares.sum(1, keepdims=True) / np.maximum(self._counts, 1)) / self._total
        return Estimate(precision, value, np.where(self._is_lost, np.inf, error), self._overflows), size

    @cached_property
    def _squares(self) -> Array:
        return np.asarray(np.square(self.terms))

    @property
    def _floor(self) -> float:
        """The absolute error of a probability. An exp commonly flushes its result."""
        flushed = float_info("float64" if self.precision.dtype == "float64" else "float32").smallest_normal
        return max(float(flushed), self.precision.underflow, self._rounded.underflow)

    def _denominator(self, losses: LossesOf) -> Estimate:
        norm = np.sqrt(self._squares.sum(1, keepdims=True))
        sums = Sums(self._total, norm, self._counts, lambda: losses(self._total, norm), roundings=2)
        return summed(self.precision, sums)

    @cached_property
    def _largest_errors(self) -> Array:
        return np.asarray(np.max(self._scores.error, 1, keepdims=True, initial=0))

    @cached_property
    def _is_lost(self) -> Array:
        """[row, 1]: where a reading lets a score overflow. Exponentials in base 2 take a larger argument."""
        is_huge = np.abs(self._peak) > self.precision.largest * math.log(2)
        return np.asarray(
            np.isinf(self._largest_errors) | (is_huge & (is_huge.any() and self.precision.may_break_down()))
        )

    @property
    def _overflows(self) -> Array | bool:
        marks = self._scores.overflows
        return marks is not False and np.asarray(np.any(marks, 1, keepdims=True))

    @property
    def _doubts(self) -> Array:
        """[row, column]: how far each probability can be off through its own score and its own exponential."""
        return self._reach.doubts

    def _highest_probabilities(self) -> Array:
        """[row, key]"""
        doubts, is_wide, of_wide = self._reach
        highest = (self.terms / self._total + doubts) / (1 - doubts.sum(1, keepdims=True))
        highest[is_wide] = of_wide
        return np.asarray(highest[:, : self._keys])

    @cached_property
    def _reach(self) -> _Reach:
        precision, counts = self.precision, np.maximum(self._counts, 1)
        at_peak = exp_share(0.0, precision)
        per_unit = exp_share(1.0, precision) - at_peak + self._rounded.roundoff
        # Far below the peak a weight is within the floor, whatever its relative error is.
        errors = np.maximum(self._lowered, math.log(self._floor))
        errors *= -_WITH_SUBTRACTION * per_unit
        errors[:, : self._keys] += self._scores.error
        # An online softmax multiplies early weights by a further exponential whenever the peak rises.
        rescales = _SHORT_RESCALES * at_peak
        if not precision.is_short:
            rescales = np.log2(counts) * at_peak + np.sqrt(counts) * precision.roundoff
        # An implementation need not subtract the peak first.
        errors += at_peak + rescales + per_unit * np.abs(self._peak)
        is_wide = np.asarray(errors.max(1, initial=0) > _LINEAR_UP_TO)
        wide_errors, lowered = finite_or_zero(errors[is_wide]), self._lowered[is_wide]
        errors *= self.terms
        errors /= self._total
        highest = wide_errors
        if wide_errors.size:
            # A key gains the most when its score rises and all others fall.
            fallen = lowered - wide_errors
            top = finite_or_zero(fallen.max(1, keepdims=True))
            least_total = top + np.log(np.maximum(np.exp(fallen - top).sum(1, keepdims=True), 1))
            highest = np.exp(np.minimum(lowered + wide_errors - least_total, 0))
            errors[is_wide] = highest * -np.expm1(-wide_errors)
        return _Reach(errors, is_wide, highest)

    def _from_scores(self, y: Array, values: Values, part: tuple[slice, slice]) -> Array:
        """How far the errors of the weights move the means `y`."""
        squares = np.square(self._doubts)
        of_keys = squares[:, : self._keys]
        # The sums of `squares * (v - y) ** 2`, multiplied out.
        spread = of_keys @ values.squares[part] - 2 * y * (of_keys @ values.finite[part])
        spread += np.square(y) * squares.sum(1, keepdims=True)
        error = np.sqrt(np.maximum(spread, 0))
        is_shared = 1 - self._squares.sum(1, keepdims=True) / np.square(self._total)
        error += self._doubts.sum(1, keepdims=True) * is_shared * values.likeness[part[1]]
        if not self._rounded.is_coarse:
            # The root of the count would cover errors that all pull one way.
            error *= np.minimum(np.sqrt(self._counts), _FINE_MARGIN)
        if values.has_leaning_key is not None:
            together = self._doubts[:, : self._keys] * values.has_leaning_key[part[0]]
            error += together @ np.abs(values.finite[part]) + np.abs(y) * together.sum(1, keepdims=True)
        lowest, highest = (end[part[1]] for end in values.extremes)
        return np.asarray(np.fmin(error, np.maximum(highest - y, y - lowest)))

    def _from_values(self, y: Array, values: Values, part: tuple[slice, slice]) -> Array | float:
        """How far the errors of the values move the means `y`, under weights that have errors of their own."""
        if values.error is None:
            return 0.0
        highest, errors = self._highest_probabilities(), values.error[part]
        error = np.fmin(highest @ errors, errors.max(0, initial=0))
        if self._rounded.is_coarse:
            scattered = SCATTER * np.sqrt(np.square(highest) @ np.square(errors))
            scattered += np.abs(self.terms[:, : self._keys] @ values.rounding[part]) / self._total
            if values.leaning is not None:
                scattered += highest @ values.leaning[part]
            error = np.fmin(error, scattered + values.common_share[part[1]] * np.abs(y))
        return np.asarray(error)

    def _with_non_finite(self, y: Array, values: Values, part: tuple[slice, slice]) -> Array:
        """A value that is not finite counts wherever its key is not hidden."""
        if values.finite is not values.given:
            given, is_seen = values.given[part], (self._lowered[:, : self._keys] > -np.inf).astype(np.float32)
            for special in (np.inf, -np.inf, np.nan):
                marks = np.isnan(given) if math.isnan(special) else given == special
                y = y + np.where(is_seen @ marks.astype(np.float32) > 0, special, 0)
        return np.where(self.is_nan, np.nan, y)

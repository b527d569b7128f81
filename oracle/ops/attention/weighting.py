"""The softmax of scores, and the mean of values that it weights.

Errors `d` in the scores move a mean `y` by about `sum(p * d * (v - y))`. What all scores share therefore cancels, and
so does the error of a key that has all of the weight.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.functions import exp_share
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import Sums, summed
from opverify.oracle.compute.chunks import as_slice
from opverify.oracle.compute.jit import loop_input
from opverify.oracle.ops.attention.dot_products import SCATTER
from opverify.oracle.ops.attention.head import Head, Summary, Values
from opverify.oracle.ops.attention.loops import doubts_of_weights, squared_rows
from opverify.types.dtypes import Array, float_info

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
    is_unbounded: Array
    """[row]: where a reading lets a score be anything."""


class _Squared(NamedTuple):
    """Of a matrix [row, column]."""

    squares: Array
    row_sums: Array
    row_squares: Array

    @classmethod
    def of(cls, rows: Array) -> "_Squared":
        return cls(*squared_rows(loop_input(rows)))


@dataclass
class _OverKeys:
    """All that a mean and its bound add up over the keys, so that each stretch of values is needed only once.

    Each becomes [row, channel]. `w` is a weight, `d` its doubt, `h` its highest probability, and `e` the error of `v`.
    """

    total: Any = 0.0
    """w v"""
    non_finite: Any = 0.0
    """The values that are not finite, wherever their keys are not hidden."""
    squares: Any = 0.0
    """(w v) ** 2"""
    doubted: Any = 0.0
    """d ** 2 v"""
    doubted_squares: Any = 0.0
    """(d v) ** 2"""
    together: Any = 0.0
    """d |v|, of the keys whose errors lean."""
    errors: Any = 0.0
    """h e"""
    error_squares: Any = 0.0
    """(h e) ** 2"""
    rounding: Any = 0.0
    """w times what storing v changes"""
    leaning: Any = 0.0
    """h times the part of e that leans"""
    largest_error: Any = 0.0
    """[channel]: no sum, but the largest e."""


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
        self, head: Head, keys: range, channels: slice, losses: tuple[LossesOf, LossesOf]
    ) -> tuple[Estimate, Array | None]:
        """The weighted means of some channels of the values, and their natural sizes.

        `losses` replays the sums of the weighted values, and those of the weights.
        """
        precision = self.precision
        if not precision.tracks_errors:
            sums = self._over_keys(head, keys, channels)
            return Estimate(precision, self._with_non_finite(sums.total / self._total, sums)), None
        summary = head.summary
        together = None
        if summary.has_leaning_key is not None:
            together = self._doubts[:, : self._keys] * summary.has_leaning_key[as_slice(keys, head.positions.start)]
        sums = self._over_keys(head, keys, channels, together)
        total, norm = sums.total, np.sqrt(sums.squares)
        y = total / self._total
        # An online softmax also rounds the sum when it rescales it.
        weighted = summed(precision, Sums(total, norm, self._counts, lambda: losses[0](total, norm), roundings=2))
        mean = weighted / self._denominator(losses[1])
        norm = norm / self._total
        error = mean.error + self._from_scores(y, sums, summary, channels, together)
        if summary.common_share is not None:
            error += self._from_values(y, sums, summary.common_share[channels])
        error += self._rounded.roundoff * (SCATTER * norm + np.abs(y))
        # Probabilities may underflow, and so may their products with the values.
        error += self._floor * summary.total_size[channels] + self._counts * precision.underflow / 2
        error = np.where(self._is_lost | summary.lost_channels[channels], np.inf, np.where(self.is_empty, 0, error))
        value = self._with_non_finite(mean.value, sums)
        return Estimate(precision, value, error, mean.overflows | self._overflows), np.hypot(y, norm)

    def _over_keys(self, head: Head, keys: range, channels: slice, together: Array | None = None) -> _OverKeys:
        """`together` has the doubts of the keys whose errors lean, and 0 for the others."""
        sums = _OverKeys()
        for values, wanted, columns in head.values(keys):
            part = wanted, channels
            sums.total += self.terms[:, columns] @ values.finite[part]
            if values.finite is not values.given:
                sums.non_finite += self._non_finite(values.given[part], columns)
            if not self.precision.tracks_errors:
                continue
            sums.squares += self._squared.squares[:, columns] @ values.squares[part]
            sums.doubted += self._squared_doubts.squares[:, columns] @ values.finite[part]
            sums.doubted_squares += self._squared_doubts.squares[:, columns] @ values.squares[part]
            if together is not None:
                sums.together += together[:, columns] @ np.abs(values.finite[part])
            if not values.estimate.is_exact:
                self._add_errors(sums, values, part, columns)
        return sums

    def _add_errors(self, sums: _OverKeys, values: Values, part: tuple[slice, slice], columns: slice) -> None:
        keys: slice | Array = part[0]
        chosen: slice | Array = columns
        # Where only subnormal values have an error, nearly all keys can be left out.
        (inexact,) = np.nonzero(values.has_error[keys])
        if 2 * inexact.size < columns.stop - columns.start:
            keys, chosen = inexact + part[0].start, inexact + columns.start
        highest, errors = self._highest_probabilities(chosen), values.error[keys, part[1]]
        sums.errors += highest @ errors
        sums.largest_error = np.maximum(sums.largest_error, errors.max(0, initial=0))
        if self._rounded.is_coarse:
            sums.error_squares += np.square(highest) @ np.square(errors)
            sums.rounding += self.terms[:, chosen] @ values.rounding[keys, part[1]]
            if values.leaning is not None:
                sums.leaning += highest @ values.leaning[keys, part[1]]

    def probabilities(self, losses: LossesOf) -> tuple[Estimate, Array | None]:
        """[row, key], and the natural size of each row's."""
        precision, cut = self.precision, np.s_[:, : self._keys]
        if not precision.tracks_errors:
            return Estimate(precision, np.where(self.is_nan, np.nan, self.terms[cut] / self._total)), None
        quotient = Estimate(precision, self.terms[cut]) / self._denominator(losses)
        exact, own = self.terms[cut] / self._total, self._doubts[cut]
        others = self._squared_doubts.row_sums - own
        error = quotient.error + own * (1 - exact) + exact * (others + self._rounded.roundoff) + self._floor
        value = np.where(self.is_nan, np.nan, quotient.value)
        size = np.sqrt(self._squared.row_squares / np.maximum(self._counts, 1)) / self._total
        return Estimate(precision, value, np.where(self._is_lost, np.inf, error), self._overflows), size

    @cached_property
    def _squared(self) -> _Squared:
        return _Squared.of(self.terms)

    @cached_property
    def _squared_doubts(self) -> _Squared:
        return _Squared.of(self._doubts)

    @property
    def _floor(self) -> float:
        """The absolute error of a probability. An exp commonly flushes its result."""
        flushed = float_info("float64" if self.precision.dtype == "float64" else "float32").smallest_normal
        return max(float(flushed), self.precision.underflow, self._rounded.underflow)

    def _denominator(self, losses: LossesOf) -> Estimate:
        norm = np.sqrt(self._squared.row_squares)
        sums = Sums(self._total, norm, self._counts, lambda: losses(self._total, norm), roundings=2)
        return summed(self.precision, sums)

    @cached_property
    def _is_lost(self) -> Array:
        """[row, 1]: where a reading lets a score overflow. Exponentials in base 2 take a larger argument."""
        is_huge = np.abs(self._peak) > self.precision.largest * math.log(2)
        return np.asarray(
            self._reach.is_unbounded[:, None] | (is_huge & (is_huge.any() and self.precision.may_break_down()))
        )

    @property
    def _overflows(self) -> Array | bool:
        marks = self._scores.overflows
        return marks is not False and np.asarray(np.any(marks, 1, keepdims=True))

    @property
    def _doubts(self) -> Array:
        """[row, column]: how far each probability can be off through its own score and its own exponential."""
        return self._reach.doubts

    def _highest_probabilities(self, columns: slice | Array) -> Array:
        """[row, column]"""
        doubts, is_wide, of_wide, _ = self._reach
        highest = (self.terms[:, columns] / self._total + doubts[:, columns]) / (1 - self._squared_doubts.row_sums)
        highest[is_wide] = of_wide[:, columns]
        return np.asarray(highest)

    @cached_property
    def _reach(self) -> _Reach:
        precision, counts = self.precision, np.maximum(self._counts, 1)
        at_peak = exp_share(0.0, precision)
        per_unit = exp_share(1.0, precision) - at_peak + self._rounded.roundoff
        # An online softmax multiplies early weights by a further exponential whenever the peak rises.
        rescales = _SHORT_RESCALES * at_peak
        if not precision.is_short:
            rescales = np.log2(counts) * at_peak + np.sqrt(counts) * precision.roundoff
        # An implementation need not subtract the peak first.
        of_row = at_peak + rescales + per_unit * np.abs(self._peak)
        arrays = (self._lowered, np.asarray(self._scores.error), self.terms, self._total[:, 0], of_row[:, 0])
        # Far below the peak a weight is within the floor, whatever its relative error is.
        limits = float(_WITH_SUBTRACTION * per_unit), math.log(self._floor), _LINEAR_UP_TO
        lowered, score_errors, terms, totals, of_row = map(loop_input, arrays)
        errors, largest = doubts_of_weights(lowered, score_errors, terms, totals, of_row, limits)
        is_wide = largest > _LINEAR_UP_TO
        wide_errors, lowered = finite_or_zero(errors[is_wide]), self._lowered[is_wide]
        highest = wide_errors
        if wide_errors.size:
            # A key gains the most when its score rises and all others fall.
            fallen = lowered - wide_errors
            top = finite_or_zero(fallen.max(1, keepdims=True))
            least_total = top + np.log(np.maximum(np.exp(fallen - top).sum(1, keepdims=True), 1))
            highest = np.exp(np.minimum(lowered + wide_errors - least_total, 0))
            errors[is_wide] = highest * -np.expm1(-wide_errors)
        return _Reach(errors, is_wide, highest, np.isinf(largest))

    def _from_scores(
        self, y: Array, sums: _OverKeys, summary: Summary, channels: slice, together: Array | None
    ) -> Array:
        """How far the errors of the weights move the means `y`."""
        doubts = self._squared_doubts
        # The sums of `(d * (v - y)) ** 2`, multiplied out.
        spread = sums.doubted_squares - 2 * y * sums.doubted + np.square(y) * doubts.row_squares
        error = np.sqrt(np.maximum(spread, 0))
        is_shared = 1 - self._squared.row_squares / np.square(self._total)
        error += doubts.row_sums * is_shared * summary.likeness[channels]
        if not self._rounded.is_coarse:
            # The root of the count would cover errors that all pull one way.
            error *= np.minimum(np.sqrt(self._counts), _FINE_MARGIN)
        if together is not None:
            error += sums.together + np.abs(y) * together.sum(1, keepdims=True)
        return np.asarray(np.fmin(error, np.maximum(summary.highest[channels] - y, y - summary.lowest[channels])))

    def _from_values(self, y: Array, sums: _OverKeys, common_share: Array) -> Array:
        """How far the errors of the values move the means `y`, under weights that have errors of their own."""
        error = np.fmin(sums.errors, sums.largest_error)
        if self._rounded.is_coarse:
            scattered = SCATTER * np.sqrt(sums.error_squares) + np.abs(sums.rounding) / self._total + sums.leaning
            error = np.fmin(error, scattered + common_share * np.abs(y))
        return np.asarray(error)

    def _non_finite(self, values: Array, columns: slice) -> Array:
        is_seen = (self._lowered[:, columns] > -np.inf).astype(np.float32)
        total = np.zeros((len(is_seen), values.shape[1]))
        for special in (np.inf, -np.inf, np.nan):
            marks = np.isnan(values) if math.isnan(special) else values == special
            total += np.where(is_seen @ marks.astype(np.float32) > 0, special, 0)
        return total

    def _with_non_finite(self, y: Array, sums: _OverKeys) -> Array:
        return np.where(self.is_nan, np.nan, y + sums.non_finite)

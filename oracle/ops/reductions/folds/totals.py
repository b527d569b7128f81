"""Sums, products and extremes of groups of elements."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import summed
from opverify.oracle.core.answer import Answer, exact_answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import LOST_INTERMEDIATE, NAN_IGNORED
from opverify.oracle.ops.reductions.folds.groups import Groups, Term, widened
from opverify.oracle.ops.reductions.folds.ranking import has_nan
from opverify.types.dtypes import Array, integer_range, is_float
from opverify.types.tensor import TensorType

_TERMS: dict[int | None, Term] = {None: np.asarray, 1: np.abs, 2: np.square}
_FLOAT64_LOG_RANGE = 700
"""A partial product whose natural logarithm is beyond this may leave float64's range."""
_LOG_SUM_ROUNDOFF = 2.0**-46
"""The oracle's own relative error in a sum of logarithms."""


def averaged(total: Estimate, count: Any) -> Estimate:
    """total / count. A kernel may multiply by the reciprocal, or divide each term first, where it may underflow."""
    precision = total.precision
    mean = total / Estimate.constant(precision, count).off_by(lambda: count * precision.ulp)
    # For two terms, what the sum and the division allow for underflow is enough.
    if np.max(count, initial=0) <= 2:
        return mean
    return mean.off_by(lambda: np.sqrt(count) * precision.underflow * (count > 2))


def _logarithm(x: Array) -> Array:
    return np.asarray(np.log(np.abs(widened(x))))


def _finite_logarithm(x: Array) -> Array:
    return finite_or_zero(_logarithm(x))


class Totals:
    """Combines each of the `groups` into one result. A `power` of 1 or 2 adds up magnitudes or squares."""

    def __init__(self, node: Node, groups: Groups, precision: Precision | None = None) -> None:
        self.node, self.groups, self._precision = node, groups, precision

    @property
    def precision(self) -> Precision:
        """Worked out on first use, so that an exact result asks about no readings."""
        if self._precision is None:
            dtype = self.groups.dtype
            is_wide = dtype in ("float64", "int64", "uint64")
            self._precision = Precision.of(self.node, dtype, "float64" if is_wide else None)
        return self._precision

    def sum(self, power: int | None = None, is_scaled: bool = False) -> tuple[Estimate, Array]:
        """The sum and its natural size. `is_scaled` says that a kernel may multiply each term before it adds it."""
        groups, precision = self.groups, self.precision

        def term(x: Array) -> Array:
            return np.asarray(_TERMS[power](widened(x)))

        roundings = 0
        if precision.narrows(groups.dtype):
            # The element is rounded as it is read, and squaring doubles that error.
            roundings += 2 if power == 2 else 1
        if power == 2:
            roundings += 1
        if is_scaled:
            roundings += 1
        sums = groups.sums(precision, term if power else widened, roundings=roundings)
        total = summed(precision, sums)
        if tiny := precision.flushed_below:
            total = total.off_by(lambda: groups.fold(np.add, lambda x: np.where(abs(x) < tiny, abs(term(x)), 0), 0))
        if not np.isfinite(sums.total).all():
            # Beside an infinity, finite terms that overflow the other way leave NaN.
            magnitudes = groups.fold(np.add, lambda x: np.abs(finite_or_zero(term(x))), 0)
            total = total.overflowing_at(lambda: magnitudes > precision.largest, LOST_INTERMEDIATE)
        return total, sums.norm

    def mean(self, power: int | None = None) -> tuple[Estimate, Array]:
        """The mean and its natural size."""
        total, size = self.sum(power, is_scaled=True)
        count = self.groups.count
        mean = averaged(total, count)
        if np.ndim(count):
            # An element that a scatter leaves alone is not divided.
            mean = replace(mean, error=np.where(count == 1, 0, mean.error))
        return mean, size / count

    def floored_mean(self, output: TensorType) -> Answer:
        """The exact mean of integers, rounded down. The high and the low words are added apart, to avoid overflow."""
        groups, wide = self.groups, np.uint64 if output.dtype == "uint64" else np.int64
        count = np.asarray(groups.count, wide)
        high, rest = np.divmod(groups.fold(np.add, lambda x: x.astype(wide) >> 32, 0), count)
        low = (rest << 32) + groups.fold(np.add, lambda x: x.astype(wide) & 0xFFFFFFFF, 0)
        return exact_answer(output, ((high << 32) + low // count).astype(output.dtype))

    def product(self) -> Estimate:
        groups, precision = self.groups, self.precision
        smallest = max(precision.underflow / precision.roundoff, precision.flushed_below)
        rise, fall, gross = self._partial_products(smallest)
        value = groups.fold(np.multiply, widened, 1)
        # Each multiplication rounds. For float64 the oracle's own multiplications round just as much.
        roundings_per_factor = 2 if groups.dtype == "float64" else 1
        share = np.expm1((groups.count * roundings_per_factor - 1) * precision.roundoff)
        is_beyond_float64 = np.maximum(rise, -fall) > _FLOAT64_LOG_RANGE
        if is_beyond_float64.any():
            sign = groups.fold(np.multiply, lambda x: np.copysign(1, widened(x)), 1)
            value = np.where(is_beyond_float64, sign * np.exp(groups.fold(np.add, _logarithm, 0)), value)
            share = share + is_beyond_float64 * gross * _LOG_SUM_ROUNDOFF
        lost = np.maximum(groups.count - 1, 0) * precision.underflow + precision.flushed_below
        error = finite_or_zero(np.abs(share * value)) + lost
        underflows = fall < np.log(smallest)
        if underflows.any() and precision.may_break_down():
            error = error + np.where(underflows, np.exp(np.log(lost) + rise), 0)
        overflows = (rise + share > np.log(precision.largest)) | (underflows & np.isinf(value))
        return Estimate(precision, value, error).overflowing_at(lambda: overflows, LOST_INTERMEDIATE)

    def _partial_products(self, smallest: float) -> tuple[Array, Array, Array]:
        """As logarithms: how far a partial product can rise, how far it can fall, and a bound on all its moves."""
        groups = self.groups
        net, squares = groups.paired(_finite_logarithm)
        gross = np.sqrt(groups.count * squares)
        rise, fall = (net + gross) / 2, (net - gross) / 2
        # This cheap bound mostly shows that the product stays within range.
        safe = min(-np.log(smallest), np.log(self.precision.largest)) - 1
        if np.maximum(rise, -fall).max(initial=0) > safe:
            rise = groups.largest_partial_sum(_finite_logarithm)
            fall = -groups.largest_partial_sum(lambda x: -_finite_logarithm(x))
        return rise, fall, gross

    def total(self, output: TensorType, combine: np.ufunc, power: int | None = None) -> Answer:
        """The sum or the product, for any dtype."""
        if is_float(output.dtype):
            estimate, size = self.sum(power) if combine is np.add else (self.product(), None)
            return estimate.answer(output, size)
        low, high = integer_range(output.dtype)

        def saturates(actual: Array, overflows: Array) -> Array:
            return np.asarray(overflows & ((actual == low) | (actual == high)))

        return self._integers(output, self._wrapped(combine, power), saturates, combine, power)

    def _wrapped(self, combine: np.ufunc, power: int | None = None) -> Array:
        return self.groups.fold(combine, _TERMS[power], combine.identity)

    def truncated_mean(self, output: TensorType) -> Answer:
        """The mean of integers, rounded toward zero, from a sum that wraps around."""
        total, count = self._wrapped(np.add), self.groups.count
        values = np.asarray((total - np.fmod(total, count)) // count)
        return self._integers(output, values, lambda actual, overflows: overflows, np.add)

    def _integers(
        self,
        output: TensorType,
        values: Array,
        also: Callable[[Array, Array], Array],
        combine: np.ufunc,
        power: int | None = None,
    ) -> Answer:
        """`values` come from a total that wraps around, which ONNX does not require.

        `also` gets the candidate's elements and where the total may overflow, and marks what else is accepted.
        """
        reach = self.groups.fold(combine, lambda x: np.abs(_TERMS[power](widened(x))), combine.identity)
        overflows = ~(reach <= integer_range(output.dtype)[1])
        if overflows.any() and self.node.reads(LOST_INTERMEDIATE):
            return exact_answer(output, values, also, overflows)
        return exact_answer(output, values)

    def extreme(self, output: TensorType, largest: bool) -> Answer:
        groups = self.groups
        lowest, highest = (-np.inf, np.inf) if is_float(groups.dtype) else integer_range(groups.dtype)
        start = lowest if largest else highest
        values = groups.fold(np.maximum if largest else np.minimum, np.asarray, start)
        if not (has_nan(values) and self.node.reads(NAN_IGNORED)):
            return exact_answer(output, values)
        holds_nan = np.isnan(values)
        # Whether a compare-and-keep loop skips a NaN depends on where it stands, so each group may differ.
        values = groups.fold(np.fmax if largest else np.fmin, np.asarray, start)
        return exact_answer(output, values, lambda actual, marked: np.isnan(actual) & marked, holds_nan)

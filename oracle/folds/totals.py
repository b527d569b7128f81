"""Sums, products and extremes of groups of elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opverify.dtypes import Array, integer_range, is_float
from opverify.tensor import TensorType
from oracle.answer import Answer
from oracle.folds.estimate import (
    DIVISION,
    LOST_INTERMEDIATE,
    SQUARE_ROOT,
    Estimate,
    chain_error,
    exact_answer,
    finite_or_zero,
)
from oracle.folds.groups import Groups, Term, widened
from oracle.node import Node
from oracle.precision import Precision
from oracle.readings import NAN_IGNORED

_TERMS: dict[int | None, Term] = {None: np.asarray, 1: np.abs, 2: np.square}


class Totals:
    """A `power` of 1 or 2 adds up magnitudes or squares, not the elements."""

    def __init__(self, node: Node, groups: Groups, precision: Precision | None = None) -> None:
        self.node, self.groups, self._precision = node, groups, precision

    @property
    def precision(self) -> Precision:
        """Worked out on first use, so that an exact result asks about no readings."""
        dtype = self.groups.dtype
        self._precision = self._precision or Precision.of(self.node, dtype, "float64" if "64" in dtype else None)
        return self._precision

    def sum(self, power: int | None = None) -> Estimate:
        groups, precision, term = self.groups, self.precision, _TERMS[power]
        if power == 2:
            value = magnitude = groups.fold(np.add, lambda x: term(widened(x)), 0)
        else:
            value, magnitude = groups.sums()
            value = magnitude if power else value
        if not np.isfinite(magnitude).all():
            magnitude = groups.fold(np.add, lambda x: np.abs(term(finite_or_zero(widened(x)))), 0)
        # float64 elements may be rounded as they are read, and so may a square.
        is_narrowed = groups.dtype in ("float64", "int32", "uint32")
        roundings = (power or 1) * is_narrowed + (power == 2)
        share = chain_error(self.node, precision, groups.count) + roundings * precision.roundoff
        tiny = precision.flushed_below + precision.underflow * ((groups.count > 1) | (roundings > 0))
        error = share * magnitude + groups.count * tiny
        return Estimate(value, finite_or_zero(error), magnitude + error > precision.largest)

    def mean(self, power: int | None = None) -> Estimate:
        total, count, precision = self.sum(power), self.groups.count, self.precision
        # Dividing each term first costs a rounding of the magnitudes, which the sum's own error exceeds.
        error = total.error * (1 + 1 / np.maximum(count - 1, 1)) + (DIVISION + 1) * precision.roundoff * np.abs(
            total.value
        )
        error = finite_or_zero(error / count) + (np.sqrt(count) + 1) * precision.underflow
        is_untouched = np.ndim(count) > 0 and count == 1
        return Estimate(total.value / count, np.where(is_untouched, 0, error), total.overflows)

    def floored_mean(self, output: TensorType) -> Answer:
        """Exact. The high and the low words are added apart, so that no sum overflows."""
        groups, wide = self.groups, np.uint64 if output.dtype == "uint64" else np.int64
        count = np.asarray(groups.count, wide)
        high, rest = np.divmod(groups.fold(np.add, lambda x: x.astype(wide) >> 32, 0), count)
        low = (rest << 32) + groups.fold(np.add, lambda x: x.astype(wide) & 0xFFFFFFFF, 0)
        return exact_answer(output, ((high << 32) + low // count).astype(output.dtype))

    def length(self) -> Estimate:
        """The Euclidean norm."""
        share = SQUARE_ROOT * self.precision.roundoff
        return self.sum(2).through(lambda total: np.sqrt(np.maximum(total, 0)), lambda root: share * root)

    def product(self) -> Estimate:
        groups, precision = self.groups, self.precision

        def logarithm(x: Array) -> Array:
            return np.asarray(np.log(np.abs(widened(x))))

        # Some order of the factors reaches each of these extremes.
        net, gross = groups.sums(lambda x: finite_or_zero(logarithm(x)))
        rise, fall = (net + gross) / 2, (net - gross) / 2
        value = groups.fold(np.multiply, widened, 1)
        share = np.expm1((groups.count * (1 + (groups.dtype == "float64")) - 1) * precision.roundoff)
        if (is_beyond_float64 := np.maximum(rise, -fall) > 700).any():
            sign = groups.fold(np.multiply, lambda x: np.copysign(1, widened(x)), 1)
            value = np.where(is_beyond_float64, sign * np.exp(groups.fold(np.add, logarithm, 0)), value)
            share = share + is_beyond_float64 * (rise - fall) * 2.0**-46
        lost = np.maximum(groups.count - 1, 0) * precision.underflow + precision.flushed_below
        error = finite_or_zero(np.abs(share * value)) + lost
        underflows = fall < np.log(max(precision.underflow / precision.roundoff, precision.flushed_below))
        overflows = rise + share > np.log(precision.largest)
        if underflows.any() and self.node.reads(LOST_INTERMEDIATE):
            error = error + np.where(underflows, np.exp(np.log(lost) + rise), 0)
        return Estimate(value, error, overflows | (underflows & np.isinf(value)))

    def total(self, output: TensorType, combine: np.ufunc, power: int | None = None) -> Answer:
        """The sum or the product, for any dtype."""
        if is_float(output.dtype):
            return (self.sum(power) if combine is np.add else self.product()).answer(self.node, output)
        low, high = integer_range(output.dtype)

        def saturates(actual: Array, overflows: Array) -> Array:
            return np.asarray(overflows & ((actual == low) | (actual == high)))

        return self._integers(output, self._wrapped(combine, power), saturates, combine, power)

    def _wrapped(self, combine: np.ufunc, power: int | None = None) -> Array:
        return self.groups.fold(combine, _TERMS[power], combine.identity)

    def truncated_mean(self, output: TensorType) -> Answer:
        """Of integers, whose sum wraps around."""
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
        """`values` come from a total that wraps around. ONNX does not say that it must, and `also` marks the rest."""
        reach = self.groups.fold(combine, lambda x: np.abs(_TERMS[power](widened(x))), combine.identity)
        overflows = ~(reach <= integer_range(output.dtype)[1])
        if overflows.any() and self.node.reads(LOST_INTERMEDIATE):
            return exact_answer(output, values, also, overflows)
        return exact_answer(output, values)

    def extreme(self, output: TensorType, largest: bool) -> Answer:
        groups = self.groups
        ends: tuple[Any, Any] = (-np.inf, np.inf) if is_float(groups.dtype) else integer_range(groups.dtype)
        start = ends[not largest]
        values = groups.fold(np.maximum if largest else np.minimum, np.asarray, start)
        if not (is_float(groups.dtype) and (has_nan := np.isnan(values)).any() and self.node.reads(NAN_IGNORED)):
            return exact_answer(output, values)
        # Whether a compare-and-keep loop skips a NaN depends on where it stands, so each group may differ.
        values = groups.fold(np.fmax if largest else np.fmin, np.asarray, start)
        return exact_answer(output, values, lambda actual, marked: np.isnan(actual) & marked, has_nan)

"""Exact values that carry the error which a correct implementation may have gathered on the way to them.

Estimates add, multiply and divide, so an operator that is written as its formula gets its bound with its values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import and_, or_
from typing import Any

import numpy as np

from opverify.oracle.bounds.loops import one_rounding
from opverify.oracle.bounds.precision import SHORT_FLOATS, Precision
from opverify.oracle.compute.arrays import select
from opverify.oracle.compute.chunks import Chunk, is_shared, spread_over
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.readings import DIRECTED_ROUNDING, FORMULA_BREAKS_DOWN, NON_FINITE_SPREADS, Reading
from opverify.types.dtypes import Array, float_info, is_float, round_floats, saturate
from opverify.types.tensor import TensorType

DIVISION_ULPS = 2.5
Error = Array | float
"""A bound that broadcasts to the values. The float 0.0 marks an exact value, which spares the work of carrying it."""


def finite_or_zero(values: Array) -> Array:
    """`values` with 0 for each NaN and infinity. If there are none, the result is `values` itself and not a copy."""
    is_finite = np.isfinite(values)
    return np.asarray(values) if is_finite.all() else np.where(is_finite, values, 0)


def relative(values: Array, share: Error) -> Array:
    """`share` of the magnitudes, in a new array."""
    error = np.asarray(np.abs(values))
    error *= share
    return error


@dataclass(frozen=True)
class Estimate:
    """The exact result of some step of a formula, and how far from it a correct implementation may be."""

    precision: Precision
    value: Array
    """The exact result, in float64."""
    error: Error = 0.0
    """The absolute error allowed. It is infinite where a reading lets a computed value be anything."""
    overflows: Array | bool = False
    """Where a reading lets a partial result overflow, and leave an infinity or a NaN."""

    # Makes `array * estimate` come here, and not to numpy.
    __array_ufunc__ = None

    @classmethod
    def read(cls, precision: Precision, x: Array) -> "Estimate":
        """An input, which may be rounded or flushed as it is loaded."""
        value = np.asarray(x, np.float64)
        error: Error = 0.0
        if precision.tracks_errors and precision.narrows(x.dtype.name):
            error = finite_or_zero(relative(value, precision.roundoff)) + precision.underflow
        if precision.tracks_errors and precision.flushed_below:
            error = error + np.where(np.abs(value) < precision.flushed_below, np.abs(value), 0)
        return cls(precision, value, error)

    @classmethod
    def constant(cls, precision: Precision, number: Error) -> "Estimate":
        """An attribute, a count or a literal, which is exact if the working type holds it."""
        exact = cls(precision, np.asarray(number, np.float64))
        if not precision.tracks_errors:
            return exact
        magnitude = np.abs(exact.value)
        fits = round_floats(exact.value, precision.dtype) == exact.value
        fits &= (magnitude >= precision.underflow) | (magnitude == 0)
        if fits.all():
            return exact
        return rounded([exact], exact.value, own=lambda: np.where(fits, 0.0, magnitude * precision.ulp))

    @property
    def is_exact(self) -> bool:
        return isinstance(self.error, float) and self.error == 0

    def __neg__(self) -> "Estimate":
        return replace(self, value=-self.value)

    def __add__(self, other: "Estimate | Error") -> "Estimate":
        addend = self._operand(other)
        return rounded([self, addend], self.value + addend.value, inherited=partial(_sum_of_errors, self, addend))

    def __sub__(self, other: "Estimate | Error") -> "Estimate":
        subtrahend = self._operand(other)
        return rounded(
            [self, subtrahend], self.value - subtrahend.value, inherited=partial(_sum_of_errors, self, subtrahend)
        )

    def __mul__(self, other: "Estimate | Error") -> "Estimate":
        factor = self._operand(other)

        def inherited() -> Error:
            # With errors d and e, the product a * b is off by at most |a| e + (|b| + e) d.
            if factor.is_exact:
                return np.abs(factor.value) * self.error
            from_factor = np.abs(self.value) * factor.error
            if self.is_exact:
                return from_factor
            return _add_in_place(from_factor, _add_in_place(np.abs(factor.value), factor.error) * self.error)

        product = rounded([self, factor], self.value * factor.value, inherited=inherited)

        def may_be_zero_times_infinity() -> Array:
            is_infinite = np.isinf(product.value)
            if is_infinite.any():
                is_infinite = is_infinite & (
                    (np.abs(self.value) <= self.error) | (np.abs(factor.value) <= factor.error)
                )
            return np.asarray(is_infinite)

        return product.overflowing_at(may_be_zero_times_infinity, NON_FINITE_SPREADS)

    def __truediv__(self, other: "Estimate | Error") -> "Estimate":
        divisor, precision = self._operand(other), self.precision
        value = np.asarray(self.value / divisor.value)
        if not precision.tracks_errors:
            return Estimate(precision, value)
        ulps: Error = DIVISION_ULPS
        least_divisor = np.abs(divisor.value)
        if not divisor.is_exact:
            least_divisor = np.maximum(least_divisor - divisor.error, 0)
            # The divisor's relative error becomes the quotient's.
            ulps = ulps + finite_or_zero(divisor.error / least_divisor) / precision.ulp

        def inherited() -> Array:
            """Not finite where the divisor can be 0."""
            return np.asarray(self.error / least_divisor)

        own = partial(relative, value, ulps * precision.ulp) if np.ndim(ulps) else float(ulps)
        quotient = rounded([self, divisor], value, own, inherited)
        may_vanish = _may_divide_to_zero(precision, divisor, least_divisor)
        if may_vanish is False:
            return quotient
        return quotient.off_by(lambda: np.abs(finite_or_zero(value)) * may_vanish)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Error) -> "Estimate":
        return self._operand(other) - self

    def __rtruediv__(self, other: Error) -> "Estimate":
        return self._operand(other) / self

    def off_by(self, error: Callable[[], Error]) -> "Estimate":
        """With a further error, such as that of another usual way to compute it."""
        return replace(self, error=self.error + error()) if self.precision.tracks_errors else self

    def overflowing_at(self, where: Callable[[], Array], reading: Reading) -> "Estimate":
        """Marks overflows in a step that is left out here, but that an implementation may take under `reading`."""
        if self.precision.tracks_errors and (marked := where()).any() and self.precision.node.reads(reading):
            return replace(self, overflows=self.overflows | marked)
        return self

    def stored_as(self, dtype: str) -> "Estimate":
        """For a step that the operator's definition rounds to a narrower type."""
        info, precision = float_info(dtype), self.precision
        if not precision.tracks_errors or info.eps <= float_info(precision.dtype).eps:
            return self
        is_directed = dtype in SHORT_FLOATS and precision.node.reads(DIRECTED_ROUNDING)
        share = float(info.eps) if is_directed else float(info.eps) / 2
        underflow = max(float(info.smallest_subnormal), precision.flushed_below)
        # `rounded` charges an ulp, which is two roundoffs.
        narrow = replace(precision, largest=float(info.max), underflow=underflow, roundoff=share / 2)
        stored = rounded([replace(self, precision=narrow)], self.value, inherited=lambda: self.error * (1 + share))
        return replace(stored, precision=precision)

    def where(self, mask: Array, other: "Estimate") -> "Estimate":
        """This where `mask` holds, and `other` elsewhere."""
        chosen = Estimate(self.precision, select(mask, self.value, other.value))
        if not self.precision.tracks_errors:
            return chosen
        overflows: Array | bool = False
        if _may_overflow([self, other]):
            overflows = (mask & self.overflows) | (~mask & other.overflows)
        return replace(chosen, error=select(mask, np.asarray(self.error), np.asarray(other.error)), overflows=overflows)

    def rearranged(self, change: Callable[[Array], Array]) -> "Estimate":
        """Reshaped or cut by `change`, which is given arrays of the value's shape."""

        def changed(part: Any) -> Any:
            return change(np.broadcast_to(part, self.value.shape)) if np.ndim(part) else part

        return Estimate(self.precision, change(self.value), changed(self.error), changed(self.overflows))

    def over(self, chunk: Chunk, bounded: bool, spread: Callable[[Array, Chunk], Array] = spread_over) -> "Estimate":
        """The part that broadcasts to `chunk`."""
        return replace(self.rearranged(lambda part: spread(part, chunk)), precision=self.precision.tracking(bounded))

    def block(self, dtype: str, size: Error | None = None) -> Block:
        """As a part of an output of `dtype`. An integer result is the truncated value. `size` is as for Block."""
        if is_float(dtype) and not self.precision.tracks_errors:
            return Block(self.value, size=size)
        block = Block(self.value, np.asarray(self.error), size=size)
        is_anything: Array | bool = False
        if not self.precision.node.readings.isdisjoint([self.precision.breakdown, FORMULA_BREAKS_DOWN]):
            is_anything = np.isinf(self.error)
        if not is_float(dtype):
            ends = (saturate(self.value - self.error, dtype), saturate(self.value + self.error, dtype))
            block = Block(saturate(self.value, dtype), span=ends, unrounded=self.value)
            is_anything = is_anything | self.overflows
        if is_anything is not False or self.overflows is not False:
            block.also_right = lambda actual: np.asarray(is_anything | (self.overflows & ~np.isfinite(actual)))
        return block

    def answer(self, output: TensorType, size: Error | None = None) -> Answer:
        shaped = self.rearranged(lambda part: part.reshape(output.shape))
        sizes = None if size is None else np.broadcast_to(size, self.value.shape).reshape(output.shape)

        def block(chunk: Chunk, bounded: bool) -> Block:
            return shaped.over(chunk, True).block(output.dtype, None if sizes is None else spread_over(sizes, chunk))

        return Answer(output, block)

    def _operand(self, other: "Estimate | Error") -> "Estimate":
        return other if isinstance(other, Estimate) else Estimate.constant(self.precision, other)


def joined(parts: Sequence[Estimate], axis: int = 0) -> Estimate:
    """Estimates one after the other, as `np.concatenate` puts arrays."""
    if len(parts) == 1:
        return parts[0]

    def field(name: str) -> Array:
        return np.concatenate([np.broadcast_to(getattr(each, name), each.value.shape) for each in parts], axis)

    error = 0.0 if all(each.is_exact for each in parts) else field("error")
    return Estimate(parts[0].precision, field("value"), error, _may_overflow(parts) and field("overflows"))


def _may_divide_to_zero(precision: Precision, divisor: Estimate, least_divisor: Array) -> Array | bool:
    """Where a quotient may come out as 0, because the divisor has overflowed or is huge.

    WGSL promises nothing of a division by more than a quarter of the largest float, whose reciprocal is subnormal.
    """
    limit = precision.largest / 4
    if least_divisor.max(initial=0) <= limit / 2:
        return divisor.overflows
    is_huge = np.abs(finite_or_zero(divisor.value)) > limit
    if is_huge.any() and precision.may_break_down():
        return np.asarray(divisor.overflows | is_huge)
    return divisor.overflows


def _sum_of_errors(first: Estimate, second: Estimate) -> Error:
    if first.is_exact:
        return second.error
    if second.is_exact:
        return first.error
    return first.error + second.error


def _add_in_place(temporary: Error, other: Error) -> Error:
    """The sum, written over `temporary` where the shapes allow it. A new array costs as much as the addition."""
    if not isinstance(temporary, np.ndarray) or temporary.ndim == 0:
        return temporary + other
    if temporary.shape != np.broadcast_shapes(temporary.shape, np.shape(other)):
        return temporary + other
    temporary += other
    return temporary


def _may_overflow(operands: Sequence[Estimate]) -> bool:
    return any(each.overflows is not False for each in operands)


def rounded(
    operands: Sequence[Estimate],
    value: Array,
    own: Callable[[], Error] | float = 1.0,
    inherited: Callable[[], Error] | None = None,
    reach: Callable[[], Array] | None = None,
) -> Estimate:
    """The Estimate of one operation's result. Every operation of the algebra ends here.

    own: the error of the operation itself. Either a number of ulps of `value`, or a function that returns the
        absolute error in a new array.
    inherited: returns what the operands' errors become. That is not finite where the result can be anything.
    reach: returns the largest magnitude that is met on the way, if that can exceed the result's.
    """
    precision, value = operands[0].precision, np.asarray(value)
    if not precision.tracks_errors:
        return Estimate(precision, value)
    inherited_error = None
    if inherited is not None and not all(each.is_exact for each in operands):
        inherited_error = inherited()
    own_error = own if callable(own) else partial(relative, value, own * precision.ulp)
    error: Error
    if not callable(own) and is_shared(value.shape):
        error, largest_error = one_rounding(value, inherited_error, own * precision.ulp, precision.underflow)
    else:
        error = _add_in_place(own_error(), precision.underflow)
        if inherited_error is not None:
            error = _add_in_place(error, inherited_error)
        largest_error = np.max(error, initial=0)
    overflows = reduce(or_, (each.overflows for each in operands)) if _may_overflow(operands) else False
    result = Estimate(precision, value, error, overflows)
    # An error is at least a roundoff of its value. If all errors are small, no value can be near overflow.
    if reach is None and largest_error < precision.roundoff * precision.largest / 2:
        return result
    return _with_breakdowns(result, operands, own_error, inherited_error, reach)


def _with_breakdowns(
    result: Estimate,
    operands: Sequence[Estimate],
    own_error: Callable[[], Error],
    inherited_error: Error | None,
    reach: Callable[[], Array] | None,
) -> Estimate:
    """Settles the elements of `result` that may overflow, or whose error has no bound.

    They are excused only under the precision's breakdown reading. By default they get just the operation's own error.
    """
    precision, value, error, overflows = result.precision, result.value, result.error, result.overflows
    is_finite, is_bounded = np.isfinite(value), np.isfinite(error)
    is_lost = is_finite & ~is_bounded
    if not is_bounded.all():
        if inherited_error is not None:
            # Even a result that is not finite can be lost. The logarithm of a negative number is NaN, but the
            # operand's error may be enough to make that number positive.
            is_lost = is_lost | reduce(and_, (np.isfinite(each.value) for each in operands), np.isinf(inherited_error))
        # A value that is not finite is allowed no error, and hands none on.
        own = finite_or_zero(np.asarray(own_error() + precision.underflow))
        error = np.where(is_bounded, error, np.where(is_finite, own, 0))
    largest_met = np.abs(value) + error if reach is None else reach()
    is_beyond_range = is_finite & (largest_met > precision.largest)
    if is_lost.any() or is_beyond_range.any():
        was_lost_earlier = any((np.isinf(each.error) & np.isfinite(each.value)).any() for each in operands)
        if was_lost_earlier or precision.may_break_down():
            error = np.where(is_lost, np.inf, error)
            overflows = overflows | is_beyond_range
    return Estimate(precision, value, error, overflows)

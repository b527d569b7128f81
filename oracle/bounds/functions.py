"""WGSL's built-in functions on Estimates, each with the accuracy that WGSL's specification gives it.

Where WGSL defines a function by a formula, the error is what that formula would lose, and the docstring names the
formula. The value is always computed directly, in float64. A "share" is a relative error.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opverify.oracle.bounds.estimate import DIVISION_ULPS, Error, Estimate, finite_or_zero, relative, rounded
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.jit import compiled, loop_input
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN
from opverify.types.dtypes import Array, float_info


class _Accuracy(NamedTuple):
    """A function's error in ulps: of its result, or of 1 where WGSL gives an absolute error."""

    in_float32: float
    in_16_bits: float

    def ulps(self, precision: Precision) -> float:
        return self.in_16_bits if precision.is_short else self.in_float32

    def error(self, precision: Precision) -> float:
        """As a share of the result, or of 1."""
        return self.ulps(precision) * precision.ulp


_EXP = _Accuracy(3, 1)
_LOG_NEAR_ONE = _Accuracy(4, 8)
_SINE = _Accuracy(4096, 8)
_ARCTANGENT = _Accuracy(4096, 5)
_ARCSINE = _Accuracy(572, 4.01)
_TANH = _Accuracy(84, 0.02)
_LOG_ULPS = 3
_SQRT_ULPS = 2 + DIVISION_ULPS
"""WGSL defines sqrt as 1 / inverseSqrt, and gives inverseSqrt 2 ulps."""
_ERF_ULPS = 8
"""WGSL has no erf. The usual five-term fit is good to 1.5e-7, and evaluating it loses up to 6 ulps of 1."""
_EXP_VANISHES_BELOW = -800
"""From here down exp is 0 even in float64."""
_LARGEST_EXPONENT_ERROR = 400
"""Caps the error of exp's argument, so that the factor which it becomes stays finite."""
_LARGEST_POWER_SHARE = 0.5
_WIDEST_SINE_ERROR = 2
"""The distance from -1 to 1."""
_SMALLEST_COSINE = 1e-100
"""Keeps the tangent's error finite where the cosine could be 0."""
_MOST_CANCELLED = 1 / 16
"""A formula that loses more than this share of a step has broken down."""


def exp_share(magnitude: Error, precision: Precision) -> Array:
    """The relative error of exp, given the magnitude of its argument."""
    share = np.asarray(2 * precision.ulp * magnitude)
    share += _EXP.error(precision)
    return share


def _log_error(y: Array, precision: Precision) -> Array:
    """The error of log, given its result `y`. WGSL's bound is absolute for arguments from 0.5 to 2."""
    is_near_one = np.abs(y) <= math.log(2) * (1 + precision.ulp)
    absolute = is_near_one * _LOG_NEAR_ONE.error(precision)
    return np.asarray(np.maximum(relative(y, _LOG_ULPS * precision.ulp), absolute))


def moved(x: Estimate, y: Array, function: Callable[[Array], Array]) -> Array:
    """How far `y = function(x)` can move within the error of `x`, for a monotonic function.

    The distance is infinite where the error can turn a number into NaN, or NaN into a number.
    """

    def distance(end: Array) -> Array:
        is_same = (end == y) | (np.isnan(end) & np.isnan(y))
        return np.where(is_same, 0, np.nan_to_num(np.abs(end - y), nan=np.inf, posinf=np.inf))

    return np.asarray(np.maximum(distance(function(x.value - x.error)), distance(function(x.value + x.error))))


def _overflowing_beyond(result: Estimate, x: Estimate, limit: float, is_symmetric: bool = True) -> Estimate:
    """For a function whose formula overflows once `x`, or its magnitude, reaches `limit`."""
    limit *= 1 - x.precision.ulp
    if not x.precision.tracks_errors or -limit < x.value.min(initial=0) <= x.value.max(initial=0) < limit:
        return result
    return result.overflowing_at(lambda: (np.abs(x.value) if is_symmetric else x.value) > limit, FORMULA_BREAKS_DOWN)


def _exp_limit(x: Estimate) -> float:
    """The argument beyond which exp overflows."""
    return math.log(x.precision.largest)


def sqrt(x: Estimate, floor: float = -math.inf) -> Estimate:
    """Give `floor` if rounding cannot take `x` below it, as it cannot make a sum of squares negative."""
    y = np.sqrt(x.value)
    return rounded([x], y, _SQRT_ULPS, lambda: moved(x, y, lambda end: np.sqrt(np.maximum(end, floor))))


def inverse_sqrt(x: Estimate, floor: float = -math.inf) -> Estimate:
    """As 1 / sqrt(x), which is less accurate than WGSL's inverseSqrt. `floor` is as for `sqrt`."""
    y = 1 / np.sqrt(x.value)

    def inherited() -> Array:
        shifted = moved(x, y, lambda end: 1 / np.sqrt(np.maximum(end, floor)))
        # The inverse of a value that has overflowed is 0.
        return np.asarray(shifted + finite_or_zero(y) * x.overflows)

    return rounded([x], y, _SQRT_ULPS + DIVISION_ULPS, inherited)


def exp(x: Estimate) -> Estimate:
    y = np.exp(x.value)

    def own() -> Array:
        magnitude = np.abs(np.maximum(x.value, _EXP_VANISHES_BELOW))
        return np.asarray(y * exp_share(magnitude, x.precision))

    return rounded([x], y, own, lambda: y * np.expm1(np.minimum(x.error, _LARGEST_EXPONENT_ERROR)))


def expm1(x: Estimate) -> Estimate:
    """As exp(x) - 1, where the subtraction makes the error absolute. A fitted exp is good to a few ulps of 1."""
    y = np.expm1(x.value)

    def own() -> Array:
        return np.asarray((np.abs(y) + 1) * exp_share(np.maximum(x.value, 0) + 1, x.precision))

    return rounded([x], y, own, lambda: (y + 1) * x.error)


def log(x: Estimate) -> Estimate:
    y = np.log(x.value)
    return rounded([x], y, lambda: _log_error(y, x.precision), lambda: moved(x, y, np.log))


def exact_power(base: Array, exponent: Error) -> Array:
    """IEEE's pow. numpy takes a square root for a lone exponent of 0.5, which differs at -inf."""
    if np.any(is_root := np.equal(exponent, 0.5)):
        base = np.where(is_root & (base == -np.inf), np.inf, base)
    return np.asarray(np.power(base, exponent))


def power(base: Estimate, exponent: Error) -> Estimate:
    y = exact_power(base.value, exponent)
    return rounded(
        [base],
        y,
        lambda: power_error(base.value, exponent, y, base.precision),
        lambda: moved(base, y, lambda end: exact_power(end, exponent)),
    )


def power_error(base: Array, exponent: Error, y: Array, precision: Precision) -> Array:
    """The error of `y = pow(base, exponent)`, which WGSL defines as exp2(exponent * log2(base))."""
    # A base of 1 has no logarithm to get wrong.
    return relative(y, _power_share(np.where(np.abs(base) == 1, 0, exponent), np.log2(np.abs(y)), precision))


def _power_share(exponent: Error, log2_result: Array, precision: Precision) -> Array:
    """The relative error of exp2(exponent * log2(base))."""
    argument = np.abs(log2_result)
    near_one = np.abs(exponent) * _LOG_NEAR_ONE.error(precision)
    argument_error = near_one + (_LOG_ULPS + 1) * precision.ulp * argument
    return np.asarray(np.fmin(exp_share(argument, precision) + math.log(2) * argument_error, _LARGEST_POWER_SHARE))


def p_norm(norm: Array, p: int, count: int, powers: Estimate) -> Estimate:
    """The p-norm of `count` elements, computed with pow.

    `powers` is the sum of their p-th powers, divided by `norm ** p` because the sum itself may not fit float64.
    """
    precision = powers.precision
    value = norm * powers.value ** (1 / p)

    def own() -> Array:
        log2_element = np.abs(np.log2(np.where(norm > 0, norm, 1))) + math.log2(max(count, 1)) / p
        share = (powers.error + _power_share(p, p * log2_element, precision)) / p
        share += _power_share(1 / p, log2_element, precision)
        # A power below `vanishing` may be lost. Beyond squares it comes from pow, which commonly flushes its result.
        vanishing = precision.underflow
        if p > 2:
            vanishing = max(vanishing, float(float_info(precision.dtype).smallest_normal))
        # The norm of all the elements that can be lost in that way.
        lost = (count * vanishing) ** (1 / p) + count ** (1 / p) * precision.flushed_below
        return np.asarray(norm * share + lost * np.minimum(lost / norm, 1) ** (p - 1))

    return rounded([powers], value, own, reach=lambda: (norm * (1 + powers.error)) ** p)


def _sine_error(x: Estimate) -> Array:
    """The absolute error of sin and cos. Beyond pi, where WGSL promises nothing, reducing x adds its roundings."""
    reduction = 2 * x.precision.ulp * np.maximum(np.abs(x.value) - math.pi, 0)
    return np.asarray(np.minimum(_SINE.error(x.precision) + reduction, _WIDEST_SINE_ERROR))


def sin(x: Estimate) -> Estimate:
    return rounded([x], np.sin(x.value), lambda: _sine_error(x), lambda: x.error)


def cos(x: Estimate) -> Estimate:
    return rounded([x], np.cos(x.value), lambda: _sine_error(x), lambda: x.error)


def tan(x: Estimate) -> Estimate:
    """As sin / cos. Where the cosine's error reaches the cosine, the quotient can be any finite number."""
    y = np.tan(x.value)

    def own() -> Array:
        sine_error = _sine_error(x) + x.error
        least_cosine = np.maximum(1 / np.sqrt(1 + y * y) - sine_error, _SMALLEST_COSINE)
        return np.asarray(sine_error * (1 + np.abs(y)) / least_cosine + relative(y, DIVISION_ULPS * x.precision.ulp))

    return rounded([x], y, own)


def _arcsine(function: Callable[[Array], Array], x: Estimate) -> Estimate:
    """For asin and acos: the worse of a fitted polynomial, and of atan2 with sqrt(1 - x * x), which cancels near 1."""
    y, precision = function(x.value), x.precision

    def own() -> Array:
        cancelled = precision.ulp / np.sqrt(1 - x.value * x.value + precision.ulp)
        by_arctangent = relative(y, _ARCTANGENT.error(precision)) + cancelled
        return np.asarray(np.maximum(by_arctangent, _ARCSINE.error(precision)))

    return rounded([x], y, own, lambda: moved(x, y, function))


def asin(x: Estimate) -> Estimate:
    return _arcsine(np.arcsin, x)


def acos(x: Estimate) -> Estimate:
    return _arcsine(np.arccos, x)


def atan(x: Estimate) -> Estimate:
    y = np.arctan(x.value)
    return rounded([x], y, _ARCTANGENT.ulps(x.precision), lambda: x.error)


def _hyperbolic(y: Array, x: Estimate) -> Estimate:
    """As half the sum or the difference of exp(x) and exp(-x). Together those come to at most |y| + 1."""
    result = rounded(
        [x],
        y,
        lambda: (np.abs(y) + 1) * exp_share(np.abs(x.value) + 0.5, x.precision),
        lambda: (np.abs(y) + 1) * x.error,
    )
    return _overflowing_beyond(result, x, _exp_limit(x))


def sinh(x: Estimate) -> Estimate:
    return _hyperbolic(np.sinh(x.value), x)


def cosh(x: Estimate) -> Estimate:
    return _hyperbolic(np.cosh(x.value), x)


def _tanh_error(x: Estimate) -> Error:
    """The worse of WGSL's absolute error and that of sinh / cosh, for as long as those are finite."""
    precision = x.precision
    absolute = _TANH.error(precision)

    def of_quotient(magnitude: Error) -> Array:
        # Each of the two has the error of exp and rounds once, and then they are divided.
        of_exp = exp_share(np.minimum(magnitude, _exp_limit(x)), precision)
        return np.asarray(2 * of_exp + (2 + DIVISION_ULPS) * precision.ulp)

    largest_magnitude = max(x.value.max(initial=0), -x.value.min(initial=0))
    if of_quotient(largest_magnitude) <= absolute:
        return absolute
    return np.asarray(np.maximum(of_quotient(np.abs(x.value)), absolute))


def tanh(x: Estimate) -> Estimate:
    y = np.tanh(x.value)

    def inherited() -> Array:
        slope = 1 - np.square(y)
        slope *= x.error
        return np.asarray(slope)

    result = rounded([x], y, lambda: _tanh_error(x), inherited)
    # Drivers also compute it from exp(2x).
    return _overflowing_beyond(result, x, _exp_limit(x) / 2)


def tanh_gate(x: Estimate) -> Estimate:
    """As (1 + tanh(x)) / 2. The value is computed in another form, because that one cancels even in float64."""
    y = 1 / (1 + np.exp(-2 * x.value))
    result = rounded([x], y, lambda: _tanh_error(x) / 2 + x.precision.ulp, lambda: 2 * y * (1 - y) * x.error)
    return _overflowing_beyond(result, x, _exp_limit(x) / 2)


def asinh(x: Estimate) -> Estimate:
    """As log(x + sqrt(x * x + 1)), in which the sum cancels for negative x."""
    y, precision = np.arcsinh(x.value), x.precision
    root_share = (_SQRT_ULPS + 1) * precision.ulp

    def own() -> Array:
        # For negative x the sum is about 1 / 2|x| and the root about |x|, which magnifies the root's error by 2 x * x.
        share = np.asarray(np.minimum(x.value, 0))
        share *= share
        share *= 2 * root_share / (1 - _MOST_CANCELLED)
        # Where the formula has broken down it earns no allowance; that takes the reading below.
        if not share.max(initial=0) <= _MOST_CANCELLED:
            share = np.where(share <= _MOST_CANCELLED, share, 0)
        share += relative(y, _LOG_ULPS * precision.ulp)
        share += root_share + precision.ulp + _LOG_NEAR_ONE.error(precision)
        return share

    result = rounded([x], y, own, lambda: x.error)
    breaks_down_below = -math.sqrt(_MOST_CANCELLED * (1 - _MOST_CANCELLED) / (2 * root_share))
    if precision.tracks_errors and (is_lost := (x.value < breaks_down_below) & np.isfinite(y)).any():
        result = result.off_by(lambda: np.where(is_lost & precision.node.reads(FORMULA_BREAKS_DOWN), np.inf, 0))
    return _overflowing_beyond(result, x, math.sqrt(precision.largest))


def acosh(x: Estimate) -> Estimate:
    """As log(x + sqrt(x * x - 1)). Near 1 the difference cancels, and the root magnifies what is lost."""
    y, precision = np.arccosh(x.value), x.precision

    def own() -> Array:
        cancelled = (x.value > 1) / np.sqrt(x.value * x.value - 1 + precision.ulp)
        return np.asarray(_log_error(y, precision) + (_SQRT_ULPS + 2 + cancelled) * precision.ulp)

    return _overflowing_beyond(rounded([x], y, own, lambda: moved(x, y, np.arccosh)), x, math.sqrt(precision.largest))


def atanh(x: Estimate) -> Estimate:
    """As log((1 + x) / (1 - x)) / 2."""
    y, precision = np.arctanh(x.value), x.precision

    def own() -> Array:
        return np.asarray((_log_error(2 * y, precision) + (2 + DIVISION_ULPS) * precision.ulp) / 2)

    return rounded([x], y, own, lambda: moved(x, y, np.arctanh))


def erf(x: Estimate) -> Estimate:
    y = _error_function(loop_input(x.value.ravel()), complement=False).reshape(x.value.shape)
    return rounded([x], y, lambda: _ERF_ULPS * x.precision.ulp, lambda: 2 / math.sqrt(math.pi) * x.error)


def normal_cdf(x: Estimate) -> Estimate:
    """As (1 + erf(x / sqrt(2))) / 2. Scaling x moves it by less than an ulp of 1, since its slope falls so quickly."""
    # erfc(-x / sqrt(2)) / 2 is the same value, and does not cancel.
    argument = x.value * -math.sqrt(0.5)
    y = _error_function(loop_input(argument.ravel()), complement=True).reshape(x.value.shape) / 2
    return rounded([x], y, lambda: (_ERF_ULPS / 2 + 1) * x.precision.ulp, lambda: x.error / math.sqrt(2 * math.pi))


def sigmoid(x: Estimate) -> Estimate:
    """As 1 / (1 + exp(-x)), with 2 ulps of 1 for the forms that add 0.5 to an odd function."""
    y = 1 / (1 + np.exp(-x.value))
    result = rounded([x], y, lambda: x.precision.ulp * (2 + 4 * y), lambda: y * (1 - y) * x.error)
    return _overflowing_beyond(result, x, _exp_limit(x))


def softplus(x: Estimate) -> Estimate:
    """As log(1 + exp(x))."""
    # max(x, 0) + log1p(exp(-|x|)) cannot overflow. It is worked out in place, as new arrays would cost as much again.
    y, precision = np.asarray(np.copysign(x.value, -1)), x.precision
    np.log1p(np.exp(y, out=y), out=y)
    y += np.maximum(x.value, 0)

    def own() -> Array:
        # The logarithm turns the relative errors of exp and of the sum into absolute ones.
        at_zero = exp_share(0.5, precision) + _LOG_NEAR_ONE.error(precision)
        return np.asarray((2 + _LOG_ULPS + 1) * precision.ulp * y + at_zero)

    return _overflowing_beyond(rounded([x], y, own, lambda: x.error), x, _exp_limit(x), is_symmetric=False)


def clamp(x: Estimate, low: float, high: float) -> Estimate:
    """Clamping rounds nothing, and a value that is further outside the limits than its error comes out exact."""
    clamped = Estimate(x.precision, np.asarray(np.clip(x.value, low, high)))
    if not x.precision.tracks_errors:
        return clamped
    may_be_inside = np.abs(x.value - clamped.value) < x.error
    return replace(clamped, error=x.error * may_be_inside)


@compiled
def _error_function(x: Array, complement: bool) -> Array:
    y = np.empty(x.size)
    for i in range(x.size):
        y[i] = math.erfc(x[i]) if complement else math.erf(x[i])
    return y

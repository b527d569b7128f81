"""WGSL's built-in functions on Estimates, each with the accuracy that WGSL's specification gives it.

Where WGSL defines a function by a formula, the error is what that formula inherits. The value never comes from it.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opverify.oracle.bounds.estimate import DIVISION_ULPS, Error, Estimate, finite_or_zero, relative, rounded
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.jit import compiled, loop_input
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN
from opverify.types.dtypes import Array, float_info

# Each pair is for float32, and for 16-bit arithmetic. All are in ulps; of 1, where the error is absolute.
_EXP_ULPS = (3, 1)
_LOG_NEAR_ONE_ULPS = (4, 8)
_WAVE_ULPS = (4096, 8)
_ARCTANGENT_ULPS = (4096, 5)
_ARCSINE_ULPS = (572, 4.01)
_TANH_ULPS = (84, 0.02)
_LOG_ULPS = 3
_SQRT_ULPS = 2 + DIVISION_ULPS
# WGSL has no erf. The usual five-term fit is good to 1.5e-7, and evaluating it loses up to 6 ulps of 1.
_ERF_ULPS = 8
_EXP_VANISHES_BELOW = -800
_MOST_CANCELLED = 1 / 16
"""A formula that loses more than this share of a step has broken down."""


def _ulps(pair: tuple[float, float], precision: Precision) -> float:
    return pair[precision.is_short] * precision.ulp


def exp_share(magnitude: Error, precision: Precision) -> Array:
    """The relative error of exp, given the magnitude of its argument."""
    share = np.asarray(2 * precision.ulp * magnitude)
    share += _ulps(_EXP_ULPS, precision)
    return share


def _log_error(y: Array, precision: Precision) -> Array:
    """Given the logarithm. It is absolute for arguments from 0.5 to 2."""
    return np.asarray(np.maximum(relative(y, _LOG_ULPS * precision.ulp), _near_one(y, precision)))


def _near_one(y: Array, precision: Precision) -> Array:
    return np.asarray((np.abs(y) <= math.log(2) * (1 + precision.ulp)) * _ulps(_LOG_NEAR_ONE_ULPS, precision))


def moved(x: Estimate, y: Array, function: Callable[[Array], Array]) -> Array:
    """How far `y`, a monotonic function of `x`, moves within the error of `x`. Infinitely, if in or out of NaN."""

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
    return math.log(x.precision.largest)


def sqrt(x: Estimate, floor: float = -math.inf) -> Estimate:
    """A computed `x` is known to be no lower than `floor`."""
    y = np.sqrt(x.value)
    return rounded(
        [x],
        y,
        _SQRT_ULPS,
        lambda: moved(x, y, lambda end: np.sqrt(np.maximum(end, floor))),
    )


def inverse_sqrt(x: Estimate, floor: float = -math.inf) -> Estimate:
    """As accurate as a division by the root, and for a `floor` as in `sqrt`."""
    y = 1 / np.sqrt(x.value)

    def inherited() -> Array:
        shifted = moved(x, y, lambda end: 1 / np.sqrt(np.maximum(end, floor)))
        # The inverse of a value that has overflowed is 0.
        return np.asarray(shifted + finite_or_zero(y) * x.overflows)

    return rounded([x], y, _SQRT_ULPS + DIVISION_ULPS, inherited)


def exp(x: Estimate) -> Estimate:
    y = np.exp(x.value)
    return rounded(
        [x], y, lambda: _exp_error(x, y), lambda: y * np.expm1(np.minimum(x.error, -_EXP_VANISHES_BELOW / 2))
    )


def _exp_error(x: Estimate, y: Array) -> Array:
    return np.asarray(y * exp_share(np.abs(np.maximum(x.value, _EXP_VANISHES_BELOW)), x.precision))


def expm1(x: Estimate) -> Estimate:
    """As exp(x) - 1, where the subtraction makes the error absolute. A fitted exp is good to a few ulps of 1."""
    y = np.expm1(x.value)

    def own() -> Array:
        return np.asarray((np.abs(y) + 1) * exp_share(np.maximum(x.value, 0) + 1, x.precision))

    return rounded([x], y, own, lambda: (y + 1) * x.error)


def log(x: Estimate) -> Estimate:
    y = np.log(x.value)
    return rounded([x], y, lambda: _log_error(y, x.precision), lambda: moved(x, y, np.log))


def power(base: Estimate, exponent: Error) -> Estimate:
    y = np.power(base.value, exponent)
    return rounded(
        [base],
        y,
        lambda: power_error(base.value, exponent, y, base.precision),
        lambda: moved(base, y, lambda end: np.power(end, exponent)),
    )


def power_error(base: Array, exponent: Error, y: Array, precision: Precision) -> Array:
    # A base of 1 has no logarithm to get wrong.
    return relative(y, _power_share(exponent * (np.abs(base) != 1), np.log2(np.abs(y)), precision))


def _power_share(exponent: Error, log2_result: Array, precision: Precision) -> Array:
    """The relative error of exp2(exponent * log2(base))."""
    argument = np.abs(log2_result)
    near_one = np.abs(exponent) * _ulps(_LOG_NEAR_ONE_ULPS, precision)
    argument_error = near_one + (_LOG_ULPS + 1) * precision.ulp * argument
    return np.asarray(np.fmin(exp_share(argument, precision) + math.log(2) * argument_error, 0.5))


def p_norm(norm: Array, p: int, count: int, powers: Estimate) -> Estimate:
    """Of `count` elements, by way of pow. `powers` is their sum in units of `norm ** p`, which may not fit float64."""
    precision = powers.precision
    value = norm * powers.value ** (1 / p)

    def own() -> Array:
        log2_element = np.abs(np.log2(np.where(norm > 0, norm, 1))) + math.log2(max(count, 1)) / p
        share = (powers.error + _power_share(p, p * log2_element, precision)) / p
        share += _power_share(1 / p, log2_element, precision)
        # Powers that underflow take at most this norm away. A pow commonly flushes its result.
        vanishing = max(precision.underflow, float(float_info(precision.dtype).smallest_normal) * (p > 2))
        lost = (count * vanishing) ** (1 / p) + count ** (1 / p) * precision.flushed_below
        return np.asarray(norm * share + lost * np.minimum(lost / norm, 1) ** (p - 1))

    return rounded([powers], value, own, reach=lambda: (norm * (1 + powers.error)) ** p)


def _wave_error(x: Estimate) -> Array:
    """Beyond pi, where WGSL promises nothing, it adds the roundings of reducing x."""
    reduction = 2 * x.precision.ulp * np.maximum(np.abs(x.value) - math.pi, 0)
    return np.asarray(np.minimum(_ulps(_WAVE_ULPS, x.precision) + reduction, 2))


def sin(x: Estimate) -> Estimate:
    return rounded([x], np.sin(x.value), lambda: _wave_error(x), lambda: x.error)


def cos(x: Estimate) -> Estimate:
    return rounded([x], np.cos(x.value), lambda: _wave_error(x), lambda: x.error)


def tan(x: Estimate) -> Estimate:
    """As sin / cos. Where the cosine's error reaches the cosine, the quotient can be any finite number."""
    y = np.tan(x.value)

    def own() -> Array:
        wave = _wave_error(x) + x.error
        divisor = np.maximum(1 / np.sqrt(1 + y * y) - wave, 1e-100)
        return np.asarray(wave * (1 + np.abs(y)) / divisor + relative(y, DIVISION_ULPS * x.precision.ulp))

    return rounded([x], y, own)


def _arcsine(function: Callable[[Array], Array], x: Estimate) -> Estimate:
    """The worse of a fit, and of atan2 with the root of 1 - x * x, which cancels near 1."""
    y, precision = function(x.value), x.precision

    def own() -> Array:
        cancelled = precision.ulp / np.sqrt(1 - x.value * x.value + precision.ulp)
        by_arctangent = relative(y, _ulps(_ARCTANGENT_ULPS, precision)) + cancelled
        return np.asarray(np.maximum(by_arctangent, _ulps(_ARCSINE_ULPS, precision)))

    return rounded([x], y, own, lambda: moved(x, y, function))


def asin(x: Estimate) -> Estimate:
    return _arcsine(np.arcsin, x)


def acos(x: Estimate) -> Estimate:
    return _arcsine(np.arccos, x)


def atan(x: Estimate) -> Estimate:
    y = np.arctan(x.value)
    return rounded([x], y, _ARCTANGENT_ULPS[x.precision.is_short], lambda: x.error)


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
    """The worse of an absolute error and of sinh / cosh, for as long as those are finite."""
    precision, absolute = x.precision, _ulps(_TANH_ULPS, x.precision)

    def of_quotient(magnitude: Error) -> Array:
        # Each of the two has the error of exp and rounds once, and then they are divided.
        return np.asarray(
            2 * exp_share(np.minimum(magnitude, _exp_limit(x)), precision) + (2 + DIVISION_ULPS) * precision.ulp
        )

    if of_quotient(max(x.value.max(initial=0), -x.value.min(initial=0))) <= absolute:
        return absolute
    return np.asarray(np.maximum(of_quotient(np.abs(x.value)), absolute))


def tanh(x: Estimate) -> Estimate:
    y = np.tanh(x.value)
    result = rounded([x], y, lambda: _tanh_error(x), lambda: (1 - y * y) * x.error)
    # Drivers also compute it from exp(2x).
    return _overflowing_beyond(result, x, _exp_limit(x) / 2)


def tanh_gate(x: Estimate) -> Estimate:
    """As (1 + tanh(x)) / 2, whose value would cancel even in float64."""
    y = 1 / (1 + np.exp(-2 * x.value))
    result = rounded([x], y, lambda: _tanh_error(x) / 2 + x.precision.ulp, lambda: 2 * y * (1 - y) * x.error)
    return _overflowing_beyond(result, x, _exp_limit(x) / 2)


def asinh(x: Estimate) -> Estimate:
    """As log(x + sqrt(x * x + 1)), in which the sum cancels for negative x."""
    y, precision = np.arcsinh(x.value), x.precision
    root_share = (_SQRT_ULPS + 1) * precision.ulp

    def own() -> Array:
        share = np.asarray(np.minimum(x.value, 0))
        share *= share
        share *= 2 * root_share / (1 - _MOST_CANCELLED)
        if not share.max(initial=0) <= _MOST_CANCELLED:
            share = np.where(share <= _MOST_CANCELLED, share, 0)
        share += relative(y, _LOG_ULPS * precision.ulp)
        share += root_share + precision.ulp + _ulps(_LOG_NEAR_ONE_ULPS, precision)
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
    y = _error_function(loop_input(x.value.ravel()), False).reshape(x.value.shape)
    return rounded([x], y, lambda: _ERF_ULPS * x.precision.ulp, lambda: 2 / math.sqrt(math.pi) * x.error)


def normal_cdf(x: Estimate) -> Estimate:
    """As (1 + erf(x / sqrt(2))) / 2. Scaling x moves it by less than an ulp of 1, since its slope falls so quickly."""
    y = _error_function(loop_input((x.value * -math.sqrt(0.5)).ravel()), True).reshape(x.value.shape) / 2
    return rounded([x], y, lambda: (_ERF_ULPS / 2 + 1) * x.precision.ulp, lambda: x.error / math.sqrt(2 * math.pi))


def sigmoid(x: Estimate) -> Estimate:
    """As 1 / (1 + exp(-x)), with 2 ulps of 1 for the forms that add 0.5 to an odd function."""
    y = 1 / (1 + np.exp(-x.value))
    result = rounded([x], y, lambda: x.precision.ulp * (2 + 4 * y), lambda: y * (1 - y) * x.error)
    return _overflowing_beyond(result, x, _exp_limit(x))


def softplus(x: Estimate) -> Estimate:
    """As log(1 + exp(x))."""
    y, precision = np.maximum(x.value, 0) + np.log1p(np.exp(-np.abs(x.value))), x.precision

    def own() -> Array:
        # The logarithm turns the relative errors of exp and of the sum into absolute ones.
        at_zero = exp_share(0.5, precision) + _ulps(_LOG_NEAR_ONE_ULPS, precision)
        return np.asarray((2 + _LOG_ULPS + 1) * precision.ulp * y + at_zero)

    return _overflowing_beyond(rounded([x], y, own, lambda: x.error), x, _exp_limit(x), is_symmetric=False)


def clamp(x: Estimate, low: float, high: float) -> Estimate:
    """Exact, so a value that is well outside the limits loses its error."""
    clamped = Estimate(x.precision, np.asarray(np.clip(x.value, low, high)))
    if not x.precision.tracks_errors:
        return clamped
    return replace(clamped, error=x.error * (np.abs(x.value - clamped.value) < x.error))


@compiled
def _error_function(x: Array, complement: bool) -> Array:
    y = np.empty(x.size)
    for i in range(x.size):
        y[i] = math.erfc(x[i]) if complement else math.erf(x[i])
    return y

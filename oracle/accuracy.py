"""The error that WGSL allows its built-in functions, and what formulas made of them inherit.

`ulp` is the relative size of the last place in the working precision: 2**-23 in float32.
"""

import math

import numpy as np

from opverify.dtypes import Array
from oracle.jit import compiled, loop_input

DIVISION_ULPS = 2.5
_FLOAT16_ULP = 2.0**-10


def coarse(ulps: float, ulp: float) -> float:
    """An allowance of many float32 ulps. For 16-bit arithmetic WGSL allows only about 8 of its own."""
    return min(ulps * ulp, 8 * max(ulp, _FLOAT16_ULP))


def exp_error(x: Array, y: Array, ulp: float) -> Array:
    return np.asarray(ulp * (3 + 2 * np.abs(x)) * y)


def log_error(x: Array, y: Array, ulp: float) -> Array:
    return np.where((x >= 0.5) & (x <= 2), 4 * ulp, 3 * ulp * np.abs(y))


def wave_error(x: Array, y: Array, ulp: float) -> Array:
    """Of sin and cos: 2**-11, and beyond pi, where WGSL promises nothing, the roundings of reducing x."""
    return np.asarray(np.minimum(coarse(4096, ulp) + 2 * ulp * np.maximum(np.abs(x) - math.pi, 0), 2))


def tan_error(x: Array, y: Array, ulp: float) -> Array:
    """Of sin / cos. Where the cosine's error reaches the cosine, the quotient can be any number."""
    error = wave_error(x, y, ulp)
    divisor = np.maximum(1 / np.sqrt(1 + y * y) - error, 1e-100)
    return np.asarray(error * (1 + np.abs(y)) / divisor + DIVISION_ULPS * ulp * np.abs(y))


def arcsine_error(x: Array, y: Array, ulp: float) -> Array:
    """The worse of 6.81e-5 and what atan2 loses."""
    return np.asarray(np.maximum(coarse(572, ulp), coarse(4096, ulp) * np.abs(y)))


def tanh_error(ulp: float) -> float:
    """1e-5, which is also above what sinh / cosh inherits before it saturates."""
    return coarse(84, ulp)


def erf_error(ulp: float) -> float:
    """WGSL has no erf. The usual five-term fit is good to 1.5e-7, and evaluating it loses up to 6 ulps of 1."""
    return 8 * ulp


def sigmoid_error(y: Array, ulp: float) -> Array:
    """What 1 / (1 + exp(-x)) inherits, and 2 ulps of 1 for forms that add 0.5 to an odd function."""
    return np.asarray(ulp * (2 + 4 * y))


def power_error(base: Array, exponent: Array, y: Array, ulp: float) -> Array:
    """Of exp2(exponent * log2(base)). A base of 1 has no logarithm to get wrong."""
    magnitude = np.abs(y)
    ulps = 3 + 3 * np.abs(exponent) * (np.abs(base) != 1) + 5 * np.abs(np.log2(magnitude))
    return np.asarray(np.minimum(ulp * ulps, 0.5) * magnitude)


def erfc(x: Array) -> Array:
    return _error_function(loop_input(x.ravel()), True).reshape(x.shape)


def erf(x: Array) -> Array:
    return _error_function(loop_input(x.ravel()), False).reshape(x.shape)


@compiled
def _error_function(x: Array, complement: bool) -> Array:
    y = np.empty(x.size)
    for i in range(x.size):
        y[i] = math.erfc(x[i]) if complement else math.erf(x[i])
    return y

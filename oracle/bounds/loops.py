"""Compiled loops of the error algebra."""

import numpy as np

from opverify.oracle.compute.jit import compiled, loop_input
from opverify.types.dtypes import Array

_NOTHING = loop_input(np.empty(0))
_EXPONENT_BITS = 0x7FF0000000000000


def one_rounding(values: Array, inherited: Array | float | None, ulp: float, underflow: float) -> tuple[Array, float]:
    """The errors `ulp * |values| + underflow + inherited`, and the largest of them, which is NaN if any is.

    This is the algebra's commonest step, and numpy would take five passes for it.
    """
    has_full_shape = isinstance(inherited, np.ndarray) and inherited.shape == values.shape
    inherited_in_loop = loop_input(np.ravel(inherited)) if has_full_shape and inherited is not None else _NOTHING
    errors = np.empty(values.shape)
    largest = _one_rounding(loop_input(values.ravel()), inherited_in_loop, ulp, underflow, errors.reshape(-1))
    # An inherited error that has to be broadcast is left to numpy.
    if inherited is not None and not has_full_shape:
        errors += inherited
        largest += np.max(inherited)
    return errors, largest


@compiled
def power_of_two_below(value: float) -> float:
    """The largest power of two that is at most `abs(value)`. It is 0 for zero and subnormal numbers."""
    return np.int64(np.float64(value).view(np.int64) & _EXPONENT_BITS).view(np.float64)


@compiled
def _one_rounding(values: Array, inherited: Array, ulp: float, underflow: float, errors: Array) -> float:
    # Floats that are not negative order like their bits, with NaN on top, and integer maxima vectorise.
    largest = np.int64(0)
    for i in range(values.size):
        errors[i] = abs(ulp * abs(values[i]) + underflow + (inherited[i] if inherited.size else 0.0))
        largest = max(largest, np.float64(errors[i]).view(np.int64))
    return np.int64(largest).view(np.float64)

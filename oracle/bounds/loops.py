"""The compiled form of the algebra's commonest step, which numpy would take five passes for."""

import numpy as np

from opverify.oracle.compute.jit import compiled, loop_input
from opverify.types.dtypes import Array

_NOTHING = loop_input(np.empty(0))


def one_rounding(values: Array, inherited: Array | float | None, ulp: float, underflow: float) -> tuple[Array, float]:
    """`ulp * |values| + underflow + inherited`, and the largest of that, which is NaN if any is."""
    is_full = isinstance(inherited, np.ndarray) and inherited.shape == values.shape
    others = loop_input(np.ravel(inherited)) if is_full and inherited is not None else _NOTHING
    errors = np.empty(values.shape)
    largest = _one_rounding(loop_input(values.ravel()), others, ulp, underflow, errors.reshape(-1))
    if inherited is not None and not is_full:
        errors += inherited
        largest += np.max(inherited)
    return errors, largest


@compiled
def _one_rounding(values: Array, inherited: Array, ulp: float, underflow: float, errors: Array) -> float:
    # Floats that are not negative order like their bits, with NaN on top, and integer maxima vectorise.
    largest = np.int64(0)
    for i in range(values.size):
        errors[i] = abs(ulp * abs(values[i]) + underflow + (inherited[i] if inherited.size else 0.0))
        largest = max(largest, np.float64(errors[i]).view(np.int64))
    return np.int64(largest).view(np.float64)

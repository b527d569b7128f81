"""The compiled inner loops of the comparison."""

from typing import NamedTuple

import numpy as np

from opverify.oracle.bounds.loops import power_of_two_below
from opverify.oracle.compute.jit import compiled
from opverify.types.dtypes import Array

_STRETCH = 256


class FloatFormat(NamedTuple):
    epsilon: float
    smallest_normal: float
    largest: float


class Rule(NamedTuple):
    """How much error an element is allowed: either the derived bound and a last rounding, or the tolerances."""

    uses_bound: bool
    either: bool
    """Allow the larger of `atol` and `rtol`, not their sum."""
    atol: float
    rtol: float
    last_rounding_ulps: float


@compiled
def _nan_to_infinity(value: float) -> float:
    return value if value < np.inf else np.inf


@compiled
def measure_floats(
    actual: Array, exact: Array, bound: Array, dtype: FloatFormat, rule: Rule, used: Array, allowed: Array
) -> tuple[float, float]:
    """Fills `allowed` with each element's allowed error, and `used` with the share of that which it uses.

    Returns the largest absolute error, and the largest in ulps. The loop is written so that it vectorises.
    """
    epsilon, smallest_normal, largest = dtype
    uses_bound, either, atol, rtol, last_rounding_ulps = rule
    overflows_from = largest + 0.5 * epsilon * power_of_two_below(largest)
    # Floats that are not negative order like their bits, and integer maxima vectorise.
    max_abs = max_ulp = np.int64(0)
    for i in range(actual.size):
        got, value = float(np.float64(actual[i])), float(exact[i])

        # The exact value, rounded to the dtype, and the distance from that. A NaN on one side only is infinitely far.
        ulp = epsilon * max(power_of_two_below(value), smallest_normal)
        rounded = np.rint(value / ulp) * ulp if abs(value) < np.inf else value
        rounded = rounded * np.inf if abs(rounded) > largest else rounded
        is_same = (got == rounded) | (np.isnan(got) & np.isnan(value))
        distance = 0.0 if is_same else _nan_to_infinity(abs(got - rounded))

        if uses_bound:
            reach = abs(value) + bound[i]
            room = bound[i] + last_rounding_ulps * epsilon * max(power_of_two_below(reach), smallest_normal)
            # An infinity is as far away as the point from which values round to it.
            overflowed = (abs(got) == np.inf) & (got * value > 0) & (reach >= overflows_from)
            error = max(overflows_from - abs(value), 0.0) if overflowed else abs(got - value)
        else:
            relative = rtol * abs(rounded)
            room = max(atol, relative) if either else atol + relative
            error = distance
        # An infinite or NaN allowance must never wave an element through.
        room = room if room < np.inf else 0.0
        share = _nan_to_infinity(error / room if error > 0 else error)
        # The correctly rounded value is right, whatever the allowance.
        used[i] = 0.0 if is_same & (share > 1) else share
        allowed[i] = room

        ulps = distance / ulp if distance < np.inf else np.inf
        max_abs = max(max_abs, np.float64(distance).view(np.int64))
        max_ulp = max(max_ulp, np.float64(0.0 if is_same else ulps).view(np.int64))
    return np.int64(max_abs).view(np.float64), np.int64(max_ulp).view(np.float64)


@compiled
def find_worst(used: Array, limit: int) -> tuple[Array, int]:
    """The positions of the `limit` largest shares above zero, largest first, and how many are above 1."""
    positions = np.zeros(limit, np.int64)
    kept = mismatches = 0
    threshold = 0.0
    for start in range(0, used.size, _STRETCH):
        stretch = used[start : start + _STRETCH]
        # This loop has no branch, so it vectorises, and it spares most stretches the slower one below.
        contenders = 0
        for i in range(stretch.size):
            mismatches += stretch[i] > 1
            contenders += stretch[i] > threshold
        if not contenders:
            continue
        for i in range(start, start + stretch.size):
            # An insertion sort. Once the list is full, a share must beat its last entry.
            if used[i] > threshold:
                kept = min(kept + 1, limit)
                slot = kept - 1
                while slot > 0 and used[positions[slot - 1]] < used[i]:
                    positions[slot] = positions[slot - 1]
                    slot -= 1
                positions[slot] = i
                if kept == limit:
                    threshold = used[positions[limit - 1]]
    return positions[:kept], mismatches

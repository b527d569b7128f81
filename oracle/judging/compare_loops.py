"""The compiled inner loops of the comparison."""

import numpy as np

from opverify.oracle.bounds.loops import power_of_two_below
from opverify.oracle.compute.jit import compiled
from opverify.types.dtypes import Array


@compiled
def measure_floats(
    actual: Array,
    exact: Array,
    bound: Array,
    format_: tuple[float, float, float],
    rule: tuple[bool, bool, float, float, float],
    used: Array,
    allowed: Array,
) -> tuple[float, float]:
    """Fills `allowed` and the share `used` of it. Returns the largest absolute and ulp errors.

    `format_` is the dtype's epsilon, smallest normal and largest value. `rule` says whether `bound`
    applies, whether the tolerances are alternatives, atol, rtol, and the ulps of the last rounding.
    """
    epsilon, smallest_normal, largest = format_
    derived, either, atol, rtol, last_rounding = rule
    overflows_from = largest + 0.5 * epsilon * power_of_two_below(largest)
    # Floats that are not negative order like their bits, and integer maxima vectorise.
    max_abs = max_ulp = np.int64(0)
    for i in range(actual.size):
        got, value = float(np.float64(actual[i])), float(exact[i])
        ulp = epsilon * max(power_of_two_below(value), smallest_normal)
        rounded = np.rint(value / ulp) * ulp if abs(value) < np.inf else value
        rounded = rounded * np.inf if abs(rounded) > largest else rounded
        same = (got == rounded) | ((got != got) & (value != value))
        distance = abs(got - rounded)
        distance = 0.0 if same else (distance if distance < np.inf else np.inf)
        if derived:
            reach = abs(value) + bound[i]
            room = bound[i] + last_rounding * epsilon * max(power_of_two_below(reach), smallest_normal)
            error = abs(got - value)
            # An infinity is as far away as the point from which values round to it.
            overflowed = (abs(got) == np.inf) & (got * value > 0) & (reach >= overflows_from)
            error = max(overflows_from - abs(value), 0.0) if overflowed else error
        else:
            relative = rtol * abs(rounded)
            room = max(atol, relative) if either else atol + relative
            error = distance
        # An infinite or NaN allowance must never wave an element through.
        room = room if room < np.inf else 0.0
        share = error / room if error > 0 else error
        share = share if share < np.inf else np.inf
        used[i] = (share if share <= 1 else 0.0) if same else share
        allowed[i] = room
        steps = distance / ulp if distance < np.inf else np.inf
        max_abs = max(max_abs, np.float64(distance).view(np.int64))
        max_ulp = max(max_ulp, np.float64(0.0 if same else steps).view(np.int64))
    return np.int64(max_abs).view(np.float64), np.int64(max_ulp).view(np.float64)


@compiled
def find_worst(used: Array, limit: int) -> tuple[Array, int]:
    """The positions of the `limit` largest shares above zero, largest first, and how many are above 1."""
    positions = np.zeros(limit, np.int64)
    kept = mismatches = 0
    threshold = 0.0
    for i in range(used.size):
        mismatches += used[i] > 1
    for i in range(used.size):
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

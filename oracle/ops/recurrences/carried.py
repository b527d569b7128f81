"""Errors that earlier steps hand on, and the limit that keeps them from ever explaining garbage."""

import numpy as np

from opverify.oracle.bounds.estimate import Error, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import worst_share
from opverify.oracle.core.readings import Concern, Reading
from opverify.types.dtypes import Array

ERRORS_COMPOUND = Reading(
    "errors_compound", "the recurrence may amplify or pile up its rounding errors without limit", Concern.PRECISION
)
_SPREADS = 2.5
"""Errors within their bounds, of either sign, add up to less than this many times the norm of those bounds."""
_LARGEST_SHARE, _LARGEST_SHORT_SHARE = 2.0**-8, 2.0**-2
"""Of a result's natural size. In 16 bits a result that is off by more is unusable anyway."""
_LARGEST_LEAN = 2.0**-6
"""Sums in 16 bits could lean by so much that anything would pass."""
_ANYTHING = float(np.finfo(np.float64).max) / 4


def leaning_share(precision: Precision, terms: int) -> float:
    """What a sum loses of its size if its roundings lean one way. The sums within a recurrence are not replayed."""
    return min(worst_share(precision, terms), _LARGEST_LEAN)


def through_sums(total: Array, norm: Array, errors_norm: Array) -> Array:
    """What sums inherit from their terms. `norm` is that of the terms, and `errors_norm` that of their errors.

    Errors either scatter, or are a like share of every term and so become that share of the total.
    """
    return np.asarray(errors_norm * (_SPREADS + finite_or_zero(np.abs(total) / norm)))


def limited(precision: Precision, carried: Array, size: Array, floor: Error = 0.0) -> Array:
    """`carried`, cut down to a small share of the natural `size` above `floor` unless ERRORS_COMPOUND holds."""
    limit = (_LARGEST_SHORT_SHARE if precision.is_short else _LARGEST_SHARE) * finite_or_zero(size) + floor
    if not precision.is_short and (carried > limit).any() and precision.node.reads(ERRORS_COMPOUND):
        return np.asarray(np.fmin(carried, _ANYTHING))
    return np.asarray(np.fmin(carried, limit))

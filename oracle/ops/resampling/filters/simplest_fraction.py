"""What a float such as 0.3 was meant to be."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np


@lru_cache(maxsize=1024)
def simplest_fraction(value: float, dtype: str) -> Fraction:
    """The fraction with the smallest denominator that rounds to `value` in `dtype`."""
    if value == int(value):
        return Fraction(value)
    if value < 0:
        return -simplest_fraction(-value, dtype)
    number = np.array(value, dtype)
    below, above = (Fraction(float(np.nextafter(number, np.array(side, dtype)))) for side in (0, np.inf))
    return _simplest_between((below + Fraction(value)) / 2, (above + Fraction(value)) / 2)


def _simplest_between(low: Fraction, high: Fraction) -> Fraction:
    """Within the open interval, by continued fractions."""
    whole = math.floor(low)
    if whole + 1 < high:
        return Fraction(whole + 1)
    if low == whole:
        return whole + Fraction(1, math.floor(1 / (high - whole)) + 1)
    return whole + 1 / _simplest_between(1 / (high - whole), 1 / (low - whole))

"""The layouts of the floats of a byte or less, from which small_floats.wgsl writes their conversions."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from opverify.types.dtypes import float_info, round_floats


@dataclass(frozen=True)
class SmallFloat:
    """A code is an element's bits."""

    mantissa_bits: int
    bias: int
    smallest_subnormal: float
    largest: float
    largest_code: int
    overflow_code: int
    """What too large a number becomes: infinity, or else NaN, or else the largest number."""
    nan_code: int
    has_infinity: bool
    has_negative_zero: bool


@cache
def small_float(dtype: str) -> SmallFloat:
    info = float_info(dtype)
    special = round_floats(np.array([float(info.max), np.inf, np.nan, -0.0]), dtype)
    largest_code, overflow_code, nan_code, negative_zero_code = special.view(np.uint8).tolist()
    return SmallFloat(
        mantissa_bits=info.nmant,
        bias=1 - info.minexp,
        smallest_subnormal=float(info.smallest_subnormal),
        largest=float(info.max),
        largest_code=largest_code,
        overflow_code=overflow_code,
        nan_code=nan_code,
        has_infinity=bool(np.isinf(special[1])),
        has_negative_zero=negative_zero_code != 0,
    )

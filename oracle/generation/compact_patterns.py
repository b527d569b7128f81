"""The patterns of patterns.py for the compact dtypes, which have so few values that a pattern picks among them all."""

import numpy as np

from opverify.types.dtypes import Array, float_info, is_float
from opverify.types.packing import every_value

_MODERATE = (1 / 16, 16)
"""The least and the greatest magnitude, beside 0, in the patterns that do not seek out the ends of the range."""


def compact_values(pattern: str, dtype: str, count: int, seed: int) -> Array:
    every = every_value(dtype)
    every = every[np.argsort(every.astype(np.float32))]
    # An unsigned dtype has no negative values.
    pool = every[is_in] if (is_in := _is_in_pattern(pattern, dtype, every.astype(np.float32))).any() else every[:1]
    random = np.random.default_rng(seed)
    match pattern:
        case "ramp":
            return np.resize(pool, count)
        case "constant":
            return np.repeat(random.choice(pool, 1), count)
        case "sorted":
            return np.asarray(pool[np.sort(random.integers(0, pool.size, count))])
    return np.asarray(random.choice(pool, count))


def _is_in_pattern(pattern: str, dtype: str, values: Array) -> Array:
    sizes = np.abs(values)
    is_moderate: Array = (sizes == 0) | ((sizes >= _MODERATE[0]) & (sizes <= _MODERATE[1]))
    match pattern:
        case "wide":
            return np.asarray(np.isfinite(values))
        case "non_finite":
            return np.asarray(~np.isfinite(values) | (sizes == 1))
        case "subnormal" if is_float(dtype):
            return np.asarray(sizes <= float(float_info(dtype).smallest_normal))
        case "negative":
            return is_moderate & (values < 0)
        case "positive" | "constant":
            return is_moderate & (values > 0)
        case "offset":
            return is_moderate & (values >= float(values[is_moderate].max()) / 2)
        case "ties" | "scaled" | "small_variance":
            return is_moderate & (sizes <= 2)
    return is_moderate

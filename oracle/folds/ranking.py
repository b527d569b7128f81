"""The position of the largest or smallest element along an axis."""

import numpy as np

from opverify.dtypes import Array, is_float


def comparable(x: Array) -> Array:
    """numpy orders 16-bit floats slowly, and bfloat16 NaN in its own way."""
    return x.astype(np.float32) if is_float(x.dtype.name) and x.itemsize == 2 else x


def has_nan(x: Array) -> bool:
    return is_float(x.dtype.name) and bool(np.isnan(x).any())


def best_position(x: Array, axis: int, largest: bool, last: bool = False, skips_nan: bool = False) -> Array:
    """Keeps the axis. A NaN beats every number, unless it is skipped."""
    x = comparable(np.flip(x, axis) if last else x)
    if skips_nan:
        x, largest = x == (np.fmax if largest else np.fmin).reduce(x, axis, keepdims=True), True
    position = (np.argmax if largest else np.argmin)(x, axis, keepdims=True)
    return np.asarray(x.shape[axis] - 1 - position if last else position, np.int64)

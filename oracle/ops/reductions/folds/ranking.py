"""The position of the largest or smallest element along an axis."""

import math

import numpy as np

from opverify.oracle.compute.chunks import Chunk, each_chunk, run_all, spread_over
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import FLUSH_SUBNORMALS
from opverify.oracle.ops.reductions.folds.groups import kept_shape
from opverify.types.dtypes import Array, float_info, is_float


def comparable(x: Array) -> Array:
    """Widens 16-bit floats, since numpy orders them slowly and treats a bfloat16 NaN unlike other NaNs."""
    return x.astype(np.float32) if is_float(x.dtype.name) and x.itemsize == 2 else x


def has_nan(x: Array) -> bool:
    return is_float(x.dtype.name) and bool(np.isnan(x).any())


def as_compared(node: Node, x: Array) -> Array:
    """x as a comparison sees it: a copy without subnormal numbers if they are flushed, and otherwise x itself."""
    if not (is_float(x.dtype.name) and node.reads(FLUSH_SUBNORMALS)):
        return x
    return np.where(np.abs(x) < float_info(x.dtype.name).smallest_normal, np.zeros((), x.dtype), x)


def best_position(x: Array, axis: int, largest: bool, last: bool = False, skips_nan: bool = False) -> Array:
    """The position of the first extreme, or of the `last`. The axis is kept. A NaN wins unless it is skipped."""
    positions = np.empty(kept_shape(x.shape, [axis]), np.int64)

    def find(chunk: Chunk) -> None:
        part = comparable(np.flip(x[chunk], axis) if last else x[chunk])
        if skips_nan:
            extreme = (np.fmax if largest else np.fmin).reduce(part, axis, keepdims=True)
            found = np.argmax(part == extreme, axis, keepdims=True)
        else:
            found = (np.argmax if largest else np.argmin)(part, axis, keepdims=True)
        spread_over(positions, chunk)[...] = x.shape[axis] - 1 - found if last else found

    # Along any axis but the last, numpy first copies the elements.
    run_all(each_chunk(x.shape, find, coarse=math.prod(x.shape[axis + 1 :]) == 1, uncut=[axis]))
    return positions

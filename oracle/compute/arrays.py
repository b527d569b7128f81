"""What numpy does slowly or on one core: making, copying and choosing between large arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opverify.oracle.compute.chunks import Chunk, each_chunk, run_all, within
from opverify.types.dtypes import SMALL_FLOATS, Array, Shape, round_floats

Write = Callable[[Chunk, Array], object]
"""Given a chunk and the part of the result that lies in it, fills that part."""
_SHORT_ROW = 4
_WORTH_A_DETOUR = 1 << 12
"""With fewer elements than this, numpy's plain way is the quickest."""


def filled(shape: Shape, dtype: np.dtype[Any], write: Write, coarse: bool = False, uncut: Sequence[int] = ()) -> Array:
    """A new array, filled by `write` a chunk at a time on all threads."""
    result = np.empty(shape, dtype)
    run_all(each_chunk(shape, lambda chunk: write(chunk, within(result, chunk)), coarse, uncut))
    return result


def store(target: Array, values: Array) -> None:
    """`target[...] = values`, rounding floats only once."""
    if values.dtype != target.dtype and target.dtype.name in ("bfloat16", *SMALL_FLOATS):
        values = round_floats(values, target.dtype.name)
    is_strided = values.shape == target.shape and not (values.flags.c_contiguous and target.flags.c_contiguous)
    if is_strided and target.size >= _WORTH_A_DETOUR and target.shape[-1] <= _SHORT_ROW:
        # Copy by columns, since numpy would start a new loop for every short row.
        for column in range(target.shape[-1]):
            store(target[..., column], values[..., column])
    else:
        target[...] = values


def copied(array: Array) -> Array:
    """A copy in row-major order, made on all threads."""
    return filled(array.shape, array.dtype, lambda chunk, part: store(part, within(array, chunk)), coarse=True)


def same_values(first: Array, second: Array) -> Array:
    """Marks the elements that are equal, or NaN in both arrays."""
    return np.asarray((first == second) | ((first != first) & (second != second)))


def select(mask: Array, chosen: Array, other: Array) -> Array:
    """`np.where` for two arrays of one dtype. It has no branch, which a mask of signs would mispredict."""
    if mask.size < _WORTH_A_DETOUR:
        return np.where(mask, chosen, other)
    bits = f"i{other.itemsize}"
    result = np.empty(np.broadcast_shapes(mask.shape, chosen.shape, other.shape), bits)
    np.bitwise_xor(chosen.view(bits), other.view(bits), out=result)
    result *= mask
    result ^= other.view(bits)
    return np.asarray(result.view(other.dtype))

"""What numpy does slowly or on one core: making, copying and choosing between large arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opverify.oracle.compute.chunks import Chunk, each_chunk, within
from opverify.types.dtypes import Array, Shape, round_floats

Write = Callable[[Chunk, Array], object]
"""Given a chunk and the part of the result that lies in it, fills that part."""
_SHORT_ROW = 4
_WORTH_A_DETOUR = 1 << 12


def filled(shape: Shape, dtype: np.dtype[Any], write: Write, coarse: bool = False, uncut: Sequence[int] = ()) -> Array:
    result = np.empty(shape, dtype)
    for _ in each_chunk(shape, lambda chunk: write(chunk, within(result, chunk)), coarse, uncut):
        pass
    return result


def store(target: Array, values: Array) -> None:
    """Rounds floats once."""
    if values.dtype != target.dtype and target.dtype.name == "bfloat16":
        values = round_floats(values, "bfloat16")
    is_ragged = values.shape == target.shape and not (values.flags.c_contiguous and target.flags.c_contiguous)
    if is_ragged and target.size >= _WORTH_A_DETOUR and target.shape[-1] <= _SHORT_ROW:
        # numpy would start a loop for every row.
        for column in range(target.shape[-1]):
            store(target[..., column], values[..., column])
    else:
        target[...] = values


def copied(array: Array) -> Array:
    """A copy in row-major order, made on all threads."""
    return filled(array.shape, array.dtype, lambda chunk, part: store(part, within(array, chunk)), coarse=True)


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

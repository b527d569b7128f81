"""Looks at whole tensors a piece at a time, so that no float64 copy of one is ever made."""

import math
from collections.abc import Iterator

import numpy as np

from opverify.types.dtypes import Array, float_info, is_float

PIECE = 1 << 17
"""In elements."""
_TRUNCATION = 0.999
"""Truncating to an integer loses less than 1."""


def same(first: Array, second: Array) -> Array:
    """Where the elements are equal, or both NaN."""
    return np.asarray((first == second) | ((first != first) & (second != second)))


def pieces(*arrays: Array) -> Iterator[list[Array]]:
    """The same flat run of each array, in row-major order."""
    for start in range(0, arrays[0].size, PIECE):
        yield [_flat(each)[start : start + PIECE] for each in arrays]


def _flat(array: Array) -> "Array | np.flatiter[Array]":
    """Something to slice in row-major order without copying the whole. Slices of a contiguous array are views."""
    return array.reshape(-1) if array.flags.c_contiguous else array.flat


def float_pieces(*arrays: Array) -> Iterator[list[Array]]:
    for parts in pieces(*arrays):
        yield [part.astype(np.float64) for part in parts]


def distance(first: Array, second: Array) -> float:
    """The root of the summed squared differences. It is infinite if only one of a pair is finite."""
    squares = sum(float(np.square(a - b).sum(where=~same(a, b))) for a, b in float_pieces(first, second))
    return math.inf if math.isnan(squares) else math.sqrt(squares)


def some_of(indices: Array, count: int) -> Array:
    """At most `count` of `indices`, in order. They are drawn at random, since a stride could line up with a tile."""
    if len(indices) <= count:
        return indices
    return np.sort(np.random.default_rng(0).choice(indices, count, replace=False))


def some_marked(mask: Array, count: int) -> Array:
    """The flat indices of at most `count` marked elements, from all over the mask."""
    found = [some_of(np.flatnonzero(part), count) + number * PIECE for number, (part,) in enumerate(pieces(mask))]
    return some_of(np.concatenate(found), count) if found else np.empty(0, int)


def some_below(limit: int, count: int) -> Array:
    """At most `count` different indices below `limit`, and all of them if there are no more."""
    if limit <= count:
        return np.arange(limit)
    return np.unique(np.random.default_rng(0).integers(0, limit, count))


def rounding_error(values: Array, dtype: str) -> Array:
    """The most that storing `values` in `dtype` changes them. Integers may be truncated."""
    if not is_float(dtype):
        return np.full(values.shape, _TRUNCATION)
    info = float_info(dtype)
    _, exponents = np.frexp(np.maximum(np.abs(values), float(info.smallest_normal)))
    # Half an ulp. frexp's exponent is one above that of the leading bit.
    return np.asarray(np.ldexp(float(info.eps) / 4, exponents))

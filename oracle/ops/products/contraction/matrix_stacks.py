"""Products of stacks of matrices. Where widening is much of the work, it is done a tile at a time, in the cache."""

import math
from functools import reduce

import numpy as np

from opverify.oracle.compute.blas import each_product
from opverify.oracle.compute.chunks import Chunk, fits_a_chunk, run_all, split
from opverify.oracle.ops.products.contraction.sum_of_products import Prepare, prepared
from opverify.types.dtypes import Array

_THIN = 256
"""With more rows and columns than this, widening costs next to nothing beside the multiplications."""
_WIDENED_AT_ONCE = 8
"""A single matrix of more chunks than this is never widened whole."""


def multiply(left: Array, right: Array, prepare: Prepare) -> Array:
    """`prepare(left) @ prepare(right)`, for arrays of rank 3."""
    (count, rows, terms), columns = left.shape, right.shape[2]
    if terms == 1:
        return np.asarray(prepare(left) * prepare(right))
    is_huge = count == 1 and not fits_a_chunk(max(left.size, right.size) // _WIDENED_AT_ONCE)
    is_thick = min(rows, columns) > _THIN and (count == 1 or terms > _THIN) and not is_huge
    if is_thick or fits_a_chunk(max(left.size, right.size, count * rows * columns)):
        return np.asarray(prepared(left, prepare) @ prepared(right, prepare))
    is_stored_by_term = columns > rows and right.strides[1] > right.strides[2]
    has_long_sums = terms > _THIN * max(rows, columns)
    is_huge_and_wide = is_huge and min(rows, columns) > _THIN
    if count == 1 and fits_a_chunk(rows * columns) and (is_stored_by_term or has_long_sums or is_huge_and_wide):
        return _by_terms(left, right, prepare)
    result = np.empty((count, rows, columns), prepare(left[:0]).dtype)
    if rows >= columns:
        _by_rows(left, right, prepare, result)
    else:
        _by_rows(right.mT, left.mT, prepare, result.mT)
    return result


def _by_terms(left: Array, right: Array, prepare: Prepare) -> Array:
    """Cuts the summed axis, and adds up the products of the parts."""

    def part(chunk: Chunk) -> Array:
        return np.asarray(prepare(left[:, :, chunk[0]]) @ prepare(right[:, chunk[0]]))

    chunks = split((left.shape[2], left.shape[1] + right.shape[2]), coarse=True, uncut=[1])
    return reduce(np.add, each_product(list(chunks), part))


def _by_rows(left: Array, right: Array, prepare: Prepare, result: Array) -> None:
    """Cuts the stack and the rows, and writes each tile's product into `result`."""
    (count, rows, terms), columns = left.shape, right.shape[2]
    shared = prepared(right, prepare) if count == 1 else None

    def tile(chunk: Chunk) -> None:
        own_right = prepare(right[chunk[0]]) if shared is None else shared
        np.matmul(prepare(left[chunk[:2]]), own_right, out=result[chunk[:2]])

    # Every tile reads all of its right matrix, so a large right matrix needs large tiles.
    coarse = not fits_a_chunk(2 * math.prod(right.shape[1:]))
    tiles = split((count, rows, max(terms, columns)), coarse, uncut=[2])
    run_all(each_product(list(tiles), tile))

"""Sums, and sums of squares, in float64 and in one pass over narrower floats."""

import math

import numpy as np

from opverify.oracle.compute.jit import compiled, compiled_sums, loop_input
from opverify.types.dtypes import Array


def paired_sums(x: Array, axes: tuple[int, ...]) -> Array:
    """The sums over `axes`, which are kept, stacked on those of the squares."""
    # The compiled loops sum the last run of neighbouring axes, from `start` to `stop`.
    start = stop = max(axes, default=-1) + 1
    while start - 1 in axes:
        start -= 1
    outer, inner = math.prod(x.shape[:start]), math.prod(x.shape[stop:])
    sums = np.zeros((2, outer, inner))
    if inner == 1:
        _add_rows(loop_input(x).reshape(outer, -1), sums[0].ravel(), sums[1].ravel())
    else:
        _add_columns(loop_input(x).reshape(outer, -1, inner), sums[0], sums[1])
    sums = sums.reshape(2, *x.shape[:start], *[1] * (stop - start), *x.shape[stop:])
    # Little is left, so numpy sums the other axes.
    others = tuple(axis + 1 for axis in axes if axis < start)
    return sums.sum(others, keepdims=True) if others else sums


def running_sums(x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    """The sum of each element with those before it on `axis`, stacked on that of the squares."""
    shape = (math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))
    sums = np.empty((2, *shape))
    _accumulate(loop_input(x).reshape(shape), exclusive, reverse, sums[0], sums[1])
    return sums.reshape(2, *x.shape)


@compiled
def _accumulate(x: Array, exclusive: bool, reverse: bool, sums: Array, squares: Array) -> None:
    planes, rows, columns = x.shape
    first, stop, step = (rows - 1, -1, -1) if reverse else (0, rows, 1)
    lag = step if exclusive else 0
    for plane in range(planes):
        for i in range(columns):
            sums[plane, first, i] = 0.0 if exclusive else x[plane, first, i]
            squares[plane, first, i] = sums[plane, first, i] ** 2
        if columns == 1:
            # A total that stays in a register need not wait for its store.
            total, square = sums[plane, first, 0], squares[plane, first, 0]
            for row in range(first + step, stop, step):
                total += x[plane, row - lag, 0]
                square += np.float64(x[plane, row - lag, 0]) ** 2
                sums[plane, row, 0], squares[plane, row, 0] = total, square
            continue
        for row in range(first + step, stop, step):
            for i in range(columns):
                sums[plane, row, i] = sums[plane, row - step, i] + x[plane, row - lag, i]
                squares[plane, row, i] = squares[plane, row - step, i] + np.float64(x[plane, row - lag, i]) ** 2


@compiled_sums
def _add_rows(x: Array, sums: Array, squares: Array) -> None:
    for row in range(x.shape[0]):
        total = square = 0.0
        for i in range(x.shape[1]):
            term = float(np.float64(x[row, i]))
            total += term
            square += term * term
        sums[row], squares[row] = total, square


@compiled_sums
def _add_columns(x: Array, sums: Array, squares: Array) -> None:
    for plane in range(x.shape[0]):
        total, square = sums[plane], squares[plane]
        for row in range(x.shape[1]):
            terms = x[plane, row]
            for i in range(terms.size):
                total[i] += terms[i]
                square[i] += np.float64(terms[i]) ** 2

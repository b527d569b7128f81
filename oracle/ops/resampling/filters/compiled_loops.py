"""The compiled passes over one axis. Arrays are viewed as [outer, axis, inner]."""

import numpy as np

from opverify.oracle.compute.jit import compiled
from opverify.types.dtypes import Array


@compiled
def weigh(x: Array, first: Array, weights: Array) -> Array:
    """The weighted sums. A tap of weight zero is left out, so that an infinity there has no effect."""
    outer, _, inner = x.shape
    count, width = weights.shape
    y = np.empty((outer, count, inner))
    if inner == 1:
        _weigh_lines(x.reshape(x.shape[:2]), first, weights, y.reshape(y.shape[:2]))
        return y
    for plane in range(outer):
        for j in range(count):
            row, k = y[plane, j], 0
            while k < width:
                # Two taps in one sweep halve the trips that `row` makes through the cache.
                is_pair = k + 1 < width and weights[j, k] != 0 and weights[j, k + 1] != 0
                weight, source = weights[j, k], x[plane, first[j] + k]
                if is_pair:
                    next_weight, following = weights[j, k + 1], x[plane, first[j] + k + 1]
                    for i in range(inner):
                        row[i] = (row[i] if k else 0.0) + (weight * source[i] + next_weight * following[i])
                elif weight != 0 or k == 0:
                    for i in range(inner):
                        row[i] = (row[i] if k else 0.0) + (weight * source[i] if weight != 0 else 0.0)
                k += 2 if is_pair else 1
    return y


@compiled
def _weigh_lines(x: Array, first: Array, weights: Array, y: Array) -> None:
    """Four lines at a time share each table entry. The last group repeats its last line."""
    last = len(x) - 1
    for top in range(0, len(x), 4):
        n0, n1, n2, n3 = top, min(top + 1, last), min(top + 2, last), min(top + 3, last)
        x0, x1, x2, x3, y0, y1, y2, y3 = x[n0], x[n1], x[n2], x[n3], y[n0], y[n1], y[n2], y[n3]
        for j in range(len(weights)):
            t0 = t1 = t2 = t3 = 0.0
            for k in range(weights.shape[1]):
                # Unsigned, so that numba does not test the index for being negative.
                weight, at = weights[j, k], np.uint64(first[j] + k)
                if weight != 0:
                    t0 += weight * x0[at]
                    t1 += weight * x1[at]
                    t2 += weight * x2[at]
                    t3 += weight * x3[at]
            y0[j], y1[j], y2[j], y3[j] = t0, t1, t2, t3


@compiled
def spread(x: Array, errors: Array, first: Array, gains: Array, leaks: Array, slopes: Array, floor: float) -> Array:
    """The error of the weighted sums: what came in, that of the weights, and the coordinate's drift times the slope."""
    outer, length, inner = x.shape
    count, width = gains.shape
    y = np.empty((outer, count, inner))
    if inner == 1:
        _spread_lines(
            x.reshape(outer, length),
            errors.reshape(outer, length),
            first,
            gains,
            leaks,
            slopes,
            floor,
            y.reshape(outer, count),
        )
        return y
    for plane in range(outer):
        for j in range(count):
            row = y[plane, j]
            row[:] = floor
            for k in range(width):
                gain, leak, slope = gains[j, k], leaks[j, k], slopes[j, k]
                if gain != 0 or slope != 0:
                    at = first[j] + k
                    incoming, source = errors[plane, at], x[plane, at]
                    following = x[plane, at + 1 if k + 1 < width else at]
                    for i in range(inner):
                        here = np.float64(source[i])
                        row[i] += gain * incoming[i] + leak * abs(here) + slope * abs(following[i] - here)
    return y


@compiled
def _spread_lines(
    x: Array, errors: Array, first: Array, gains: Array, leaks: Array, slopes: Array, floor: float, y: Array
) -> None:
    """Two lines at a time share each table entry."""
    end = np.uint64(x.shape[1] - 1)
    for n0 in range(0, len(x), 2):
        n1 = min(n0 + 1, len(x) - 1)
        x0, x1, e0, e1 = x[n0], x[n1], errors[n0], errors[n1]
        for j in range(len(gains)):
            t0 = t1 = floor
            for k in range(gains.shape[1]):
                gain, leak, slope, at = gains[j, k], leaks[j, k], slopes[j, k], np.uint64(first[j] + k)
                if gain != 0 or slope != 0:
                    following, v0, v1 = min(at + np.uint64(1), end), np.float64(x0[at]), np.float64(x1[at])
                    t0 += gain * e0[at] + leak * abs(v0) + slope * abs(x0[following] - v0)
                    t1 += gain * e1[at] + leak * abs(v1) + slope * abs(x1[following] - v1)
            y[n0, j], y[n1, j] = t0, t1

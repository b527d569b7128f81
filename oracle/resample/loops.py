"""The compiled passes over one axis. Arrays are viewed as [outer, axis, inner]."""

import numpy as np

from opverify.dtypes import Array
from oracle.jit import compiled


@compiled
def weigh(x: Array, first: Array, weights: Array) -> Array:
    """The weighted sums. A tap of weight zero is left out, so that an infinity there has no effect."""
    outer, _, inner = x.shape
    count, width = weights.shape
    y = np.empty((outer, count, inner))
    for o in range(outer):
        if inner == 1:
            line, result = x[o].ravel(), y[o].ravel()
            for j in range(count):
                # Unsigned, so that numba does not test every index for being negative.
                at, total = np.uint64(first[j]), 0.0
                for k in range(width):
                    weight = weights[j, k]
                    total += weight * line[at + np.uint64(k)] if weight != 0 else 0.0
                result[j] = total
            continue
        for j in range(count):
            row = y[o, j]
            row[:] = 0.0
            for k in range(width):
                weight, source = weights[j, k], x[o, first[j] + k]
                if weight != 0:
                    for i in range(inner):
                        row[i] += weight * source[i]
    return y


@compiled
def spread(x: Array, errors: Array, first: Array, gains: Array, leaks: Array, slopes: Array) -> Array:
    """The error of the weighted sums: what came in, that of the weights, and the coordinate's drift times the slope."""
    outer, _, inner = x.shape
    count, width = gains.shape
    y = np.empty((outer, count, inner))
    for o in range(outer):
        if inner == 1:
            line, incoming, result = x[o].ravel(), errors[o].ravel(), y[o].ravel()
            for j in range(count):
                at = np.uint64(first[j])
                previous = np.float64(line[at])
                total = gains[j, 0] * incoming[at] + leaks[j, 0] * abs(previous)
                for k in range(1, width):
                    here = np.float64(line[at + np.uint64(k)])
                    total += gains[j, k] * incoming[at + np.uint64(k)] + slopes[j, k - 1] * abs(here - previous)
                    total += leaks[j, k] * abs(here)
                    previous = here
                result[j] = total
            continue
        for j in range(count):
            row = y[o, j]
            row[:] = 0.0
            for k in range(width):
                gain, leak, slope = gains[j, k], leaks[j, k], slopes[j, k]
                if gain != 0 or slope > 1e-15:
                    at = first[j] + k
                    incoming, source, following = errors[o, at], x[o, at], x[o, at + (k + 1 < width)]
                    for i in range(inner):
                        here = np.float64(source[i])
                        row[i] += gain * incoming[i] + leak * abs(here) + slope * abs(following[i] - here)
    return y

"""Compiled loops over the scores. Each does in one pass what would take numpy from five to fifteen."""

from typing import NamedTuple

import numpy as np

from opverify.oracle.compute.jit import compiled, compiled_sums
from opverify.types.dtypes import Array


class ErrorShares(NamedTuple):
    """How the error of a dot product follows from its magnitude, and from the norm of its terms."""

    of_magnitude: float
    of_norm: float
    of_excess: float
    """Of how far the magnitude exceeds `chance` times the norm."""
    chance: float
    scatter: float
    """Errors that differ from channel to channel count this many times the norm. Like ones scale the total."""
    floor: float


@compiled
def _ordering_bits(x: float) -> np.int64:
    """Magnitudes order like these, with NaN on top, and integer maxima vectorise."""
    return np.float64(abs(x)).view(np.int64)


@compiled
def squares_to_errors(squares: Array, totals: Array, left: Array, right: Array, more: Array, by: ErrorShares) -> float:
    """Writes each product's error over the sum of its squared terms, with 0 for one that is not finite.

    `left` and `right` are the relative errors of the vectors. `more` is added, unless it is empty.
    Returns the largest norm.
    """
    largest = np.int64(0)
    for i in range(len(totals)):
        for j in range(totals.shape[1]):
            norm, magnitude = np.sqrt(squares[i, j]), abs(totals[i, j])
            error = by.of_magnitude * magnitude + by.of_norm * norm + by.floor
            error += (left[i] + right[j]) * (by.scatter * norm + magnitude)
            error += by.of_excess * max(magnitude - by.chance * norm, 0.0)
            if more.size:
                error += more[i, j]
            squares[i, j] = error if error < np.inf else 0.0
            largest = max(largest, _ordering_bits(norm))
    return np.int64(largest).view(np.float64)


@compiled
def doubts_of_weights(
    lowered: Array, score_errors: Array, terms: Array, totals: Array, of_row: Array, limits: tuple[float, float, float]
) -> tuple[Array, Array]:
    """The error of each probability, and for each row the largest relative error of a weight.

    A weight's relative error is its score's error, `of_row`, and a slope times its distance below the peak.
    `limits` are that slope, the lowest score that counts, and the largest error that is taken as linear.
    A row with a larger one is given its relative errors, and not its doubts.
    """
    slope, lowest, linear_up_to = limits
    doubts, largest_errors = np.empty(lowered.shape), np.empty(len(lowered))
    keys, columns = score_errors.shape[1], lowered.shape[1]
    for i in range(len(lowered)):
        row, largest = doubts[i], np.int64(0)
        for j in range(columns):
            row[j] = of_row[i] - slope * max(lowered[i, j], lowest)
        for j in range(keys):
            row[j] += score_errors[i, j]
        for j in range(columns):
            largest = max(largest, _ordering_bits(row[j]))
        largest_errors[i] = np.int64(largest).view(np.float64)
        if not largest_errors[i] > linear_up_to:
            inverse = 1 / totals[i]
            for j in range(columns):
                row[j] *= terms[i, j] * inverse
    return doubts, largest_errors


@compiled_sums
def squared_rows(rows: Array) -> tuple[Array, Array, Array]:
    """The squares; and as columns, the sum of each row and that of its squares."""
    squares, sums, square_sums = np.empty(rows.shape), np.empty((len(rows), 1)), np.empty((len(rows), 1))
    for i in range(len(rows)):
        total, square_total = 0.0, 0.0
        for j in range(rows.shape[1]):
            square = rows[i, j] * rows[i, j]
            squares[i, j] = square
            total += rows[i, j]
            square_total += square
        sums[i, 0], square_sums[i, 0] = total, square_total
    return squares, sums, square_sums

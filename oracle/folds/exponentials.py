"""The sum of exponentials behind Softmax, LogSoftmax and ReduceLogSumExp."""

import math

import numpy as np

from opverify.dtypes import Array
from oracle.boxes import Box, fits_a_box
from oracle.folds.estimate import Estimate, chain_error, exp_roundings, finite_or_zero, log_roundings
from oracle.folds.groups import AlongAxes, spread_over, widened
from oracle.node import Node
from oracle.precision import Precision


def _exponentials(x: Array, shift: Array) -> Array:
    terms = widened(x)
    terms -= shift
    return np.asarray(np.exp(terms, out=terms))


class Exponentials:
    """`total` is the sum of exp(x - peak), and `share` its relative error."""

    def __init__(self, node: Node, groups: AlongAxes, precision: Precision) -> None:
        self.precision = precision
        self.peak = groups.fold(np.maximum, widened, -np.inf)
        self._x, self._shift = groups.x, (shift := finite_or_zero(self.peak))
        self._kept = _exponentials(groups.x, shift) if fits_a_box(groups.x.size) else None
        if self._kept is None:
            self.total = groups.fold(np.add, _exponentials, 0, shift)
        else:
            self.total = np.asarray(self._kept.sum(groups.axes, keepdims=True))
        depth = math.log2(max(groups.count, 1))
        # Weighted by their share of the sum, the arguments average at most the entropy, ln(count).
        # Rescaling partial sums to a new peak costs one more exp for each level of a tree.
        roundings = exp_roundings(np.array(depth * math.log(2))) + 6 * depth
        self.read_error: Array = np.full(shift.shape, 2 * precision.flushed_below)
        """Of x - peak, from reading the two."""
        if groups.dtype in ("float64", "int32", "uint32"):
            self.read_error = self.read_error + 2 * precision.roundoff * np.abs(shift)
        self.share = roundings * precision.roundoff + chain_error(node, precision, groups.count) + self.read_error

    def terms(self, box: Box) -> Array:
        """Of `total`."""
        return _exponentials(self._x[box], spread_over(self._shift, box)) if self._kept is None else self._kept[box]

    def logarithm(self) -> Estimate:
        """Of `total`."""
        value = np.log(self.total)
        error = self.share + self.precision.roundoff * log_roundings(value)
        return Estimate(value, finite_or_zero(error), np.array(False))

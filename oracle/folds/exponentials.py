"""The sum of exponentials behind Softmax, LogSoftmax and ReduceLogSumExp."""

import math

import numpy as np

from opverify.dtypes import Array
from oracle.folds.estimate import Estimate, chain_error, exp_roundings, finite_or_zero, log_roundings
from oracle.folds.groups import AlongAxes, widened
from oracle.node import Node
from oracle.precision import Precision


class Exponentials:
    """`total` is the sum of exp(x - peak), and `share` its relative error."""

    def __init__(self, node: Node, groups: AlongAxes, precision: Precision) -> None:
        self.precision = precision
        self.peak = groups.fold(np.maximum, widened, -np.inf)
        shift = finite_or_zero(self.peak)
        self.total = groups.fold(np.add, lambda x, top: np.exp(widened(x) - top), 0, shift)
        depth = math.log2(max(groups.count, 1))
        # Weighted by their share of the sum, the arguments average at most the entropy, ln(count).
        # Rescaling partial sums to a new peak costs one more exp for each level of a tree.
        roundings = exp_roundings(np.array(depth * math.log(2))) + 6 * depth
        self.read_error: Array = np.full(shift.shape, 2 * precision.flushed_below)
        """Of x - peak, from reading the two."""
        if groups.dtype in ("float64", "int32", "uint32"):
            self.read_error = self.read_error + 2 * precision.roundoff * np.abs(shift)
        self.share = roundings * precision.roundoff + chain_error(node, precision, groups.count) + self.read_error

    def logarithm(self) -> Estimate:
        """Of `total`."""
        value = np.log(self.total)
        error = self.share + self.precision.roundoff * log_roundings(value)
        return Estimate(value, finite_or_zero(error), np.array(False))

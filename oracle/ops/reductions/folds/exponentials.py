"""The sum of exponentials behind Softmax, LogSoftmax and ReduceLogSumExp."""

import math

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.functions import exp_share
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import summed
from opverify.oracle.compute.chunks import Chunk, fits_a_chunk, spread_over, whole_chunk
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, widened
from opverify.types.dtypes import Array, float_info

_VANISHES_BELOW = -800
"""exp of anything lower is 0 in float64. Stopping here keeps an infinite argument from giving a NaN error."""
_WITH_SUBTRACTION = 1.25
"""Rounding x - peak loses a quarter of what WGSL allows exp for an argument of that size."""


def _exponentials(x: Array, shift: Array) -> Array:
    terms = widened(x)
    terms -= shift
    return np.asarray(np.exp(terms, out=terms))


class Exponentials:
    """`total` is the sum of exp(x - shift)."""

    def __init__(self, groups: AlongAxes, precision: Precision) -> None:
        self.peak = groups.fold(np.maximum, widened, -np.inf)
        self._elements = groups.elements
        self.shift = shift = finite_or_zero(self.peak)
        """The peak, or 0 where that is not finite."""
        # A small tensor keeps its terms. A large one computes them again for each chunk.
        self._kept = (
            _exponentials(groups.elements(whole_chunk(groups.x.shape)), shift) if fits_a_chunk(groups.x.size) else None
        )
        if self._kept is None:
            sums = groups.sums(precision, _exponentials, shift, roundings=1)
        else:
            sums = AlongAxes(self._kept, groups.axes).sums(precision, np.asarray, roundings=1)
        self.norm = sums.norm
        """The Euclidean norm of each group's terms."""

        # ONNX's own formula does not subtract the peak, which is sound while exp stays within the normal numbers.
        lowest, highest = math.log(float_info(precision.dtype).smallest_normal), math.log(precision.largest)
        breaks_down = (shift < lowest / 2) | (shift + np.log(sums.total) > highest - math.log(4))
        if breaks_down.any() and not precision.node.reads(FORMULA_BREAKS_DOWN):
            unshifted = np.where((shift < lowest) | (shift > highest), 0, np.abs(shift))
        else:
            unshifted = np.abs(shift)
        self._shared_error = exp_share(unshifted, precision) - exp_share(0.0, precision) + 2 * precision.flushed_below
        """The relative error that all terms of a group have."""
        if precision.narrows(groups.dtype):
            self._shared_error = self._shared_error + precision.ulp * np.abs(shift)

        # Weighted by their share of the sum, the arguments average at most the entropy, ln(count).
        # Rescaling partial sums to a new peak costs one more exp for each level of a tree.
        count = max(groups.count, 1)
        share = exp_share(_WITH_SUBTRACTION * math.log(count), precision) + math.log2(count) * exp_share(0.0, precision)
        total = summed(precision, sums).off_by(lambda: finite_or_zero(sums.total) * (share + self._shared_error))
        self.total = total.overflowing_at(lambda: breaks_down, FORMULA_BREAKS_DOWN)

    def terms(self, chunk: Chunk, precision: Precision, floor: float) -> Estimate:
        """The terms of `total` within a chunk. Each may also be off by `floor` times the total."""
        shift = spread_over(self.shift, chunk)
        terms = _exponentials(self._elements(chunk), shift) if self._kept is None else self._kept[chunk]

        def error() -> Array:
            # exp's relative error grows linearly with the distance from the peak. Computed in place, for speed.
            at_peak = exp_share(0.0, precision)
            share = np.asarray(shift - self._elements(chunk))
            np.minimum(share, -_VANISHES_BELOW, out=share)
            share *= exp_share(_WITH_SUBTRACTION, precision) - at_peak
            share += spread_over(self._shared_error, chunk) + at_peak
            share *= terms
            share += floor * spread_over(self.total.value, chunk) + precision.underflow
            return share

        return Estimate(precision, terms, error() if precision.tracks_errors else 0.0)

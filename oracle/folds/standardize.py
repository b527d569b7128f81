"""(x - centre) * factor * scale + bias: what all normalisations come to."""

from dataclasses import dataclass, replace

import numpy as np

from opverify.dtypes import Array
from opverify.tensor import TensorType
from oracle.answer import Answer, Block
from oracle.boxes import Box, within
from oracle.folds.estimate import DIVISION, SQUARE_ROOT, Estimate, chain_error, finite_or_zero
from oracle.folds.groups import AlongAxes, spread_over, widened
from oracle.folds.totals import Totals
from oracle.node import Node
from oracle.precision import Precision
from oracle.readings import Reading

ONE_PASS_VARIANCE = Reading(
    "one_pass_variance", "the variance is the mean square less the squared mean, which cancels far from zero"
)


def exactly(value: Array) -> Estimate:
    return Estimate(value, np.zeros(value.shape), np.zeros(value.shape, bool))


def moments(node: Node, groups: AlongAxes, precision: Precision) -> tuple[Estimate, Estimate]:
    """The mean and the population variance."""
    mean, count = Totals(node, groups, precision).mean(), groups.count
    variance = groups.fold(np.add, lambda x, centre: np.square(widened(x) - centre), 0, mean.value) / count
    share = chain_error(node, precision, count) + (DIVISION + 5) * precision.roundoff
    # The mean's error is common to all deviations; in Welford's method each has one of its own.
    error = (
        share * variance + mean.error * (mean.error + 2 * np.sqrt(variance)) + (count**0.5 + 2) * precision.underflow
    )
    overflows = mean.overflows | (4 * count * (variance + error) > precision.largest)
    if node.reads(ONE_PASS_VARIANCE):
        square = variance + mean.value**2
        error = error + 3 * share * square
        overflows = overflows | (count * square * (1 + share) > precision.largest)
    return mean, Estimate(variance, finite_or_zero(error), overflows)


def reciprocal(divisor: Estimate, precision: Precision) -> Estimate:
    """Unbounded if the divisor can reach 0, or overflow: the reciprocal is then 0 and shows no sign of it."""
    sign = np.copysign(1, divisor.value)
    result = divisor.through(
        lambda each: sign / np.maximum(sign * each, 0),
        lambda inverse: DIVISION * precision.roundoff * inverse + precision.underflow,
    )
    # WGSL promises nothing of a division by more than a quarter of the largest float.
    is_lost = divisor.overflows | (finite_or_zero(divisor.value) > precision.largest / 4)
    return replace(
        result, error=np.where(is_lost | (finite_or_zero(result.value) > precision.largest), np.inf, result.error)
    )


def root(variance: Estimate, precision: Precision, before: float, after: float, floor: float = 0) -> Estimate:
    """sqrt(variance + before) + after. A computed variance is no lower than `floor`."""
    return variance.through(
        lambda each: np.sqrt(np.maximum(each, floor) + before) + after,
        lambda result: (SQUARE_ROOT + 2) * precision.roundoff * result,
    )


@dataclass(frozen=True)
class Standardized:
    """All arrays have the rank of `x`, and broadcast to it."""

    x: Array
    centre: Estimate
    factor: Estimate
    scale: Array
    bias: Array
    cast_roundoff: float = 0.0
    """Of the type in which the operator's definition applies `scale` and `bias`."""
    cast_underflow: float = 0.0

    def answer(self, node: Node, output: TensorType, precision: Precision) -> Answer:
        centre, factor = self.centre, self.factor
        roundoff, underflow = precision.roundoff, precision.underflow + self.cast_underflow
        highest = finite_or_zero(np.abs(factor.value)) + factor.error
        # Folding the centre into the bias rounds at the size of x and of the centre, not of their difference.
        offset = (
            centre.error + 6 * roundoff * finite_or_zero(np.abs(centre.value)) + precision.flushed_below + underflow
        )
        fixed = np.where(centre.overflows, np.inf, offset * highest + underflow)
        slope = factor.error + (4 * roundoff + 2 * self.cast_roundoff) * highest + underflow + precision.flushed_below
        is_lost = ~np.isfinite(fixed + slope)
        reach = np.maximum(highest, 1)

        def block(box: Box, bounded: bool) -> Block:
            scale, bias = (widened(spread_over(each, box)) for each in (self.scale, self.bias))
            middle = spread_over(centre.value, box)
            values = widened(within(self.x, box))
            values -= middle
            distance = np.abs(values) if bounded else None
            values *= spread_over(factor.value, box)
            values *= scale
            values += bias
            if distance is None:
                return Block(values)
            gain = np.abs(scale) + precision.flushed_below
            error = (distance * spread_over(slope, box) + spread_over(fixed, box)) * gain
            # scale * factor may underflow before it meets x, and a scale may be flushed.
            lost_gain = underflow + precision.flushed_below * spread_over(highest, box)
            error += (distance + 2 * np.abs(middle)) * lost_gain
            error += 2 * roundoff * np.abs(bias) + 2 * underflow + precision.flushed_below
            if not np.isfinite(error.max()) or spread_over(is_lost, box).any():
                error = np.where(spread_over(is_lost, box), np.inf, finite_or_zero(error))
            weight = spread_over(reach, box) * np.maximum(finite_or_zero(gain), 1)
            extent = 2 * finite_or_zero(np.abs(middle)) + 1
            overflows = np.array(False)
            if not (distance.max() + extent.max()) * weight.max() <= precision.largest:
                overflows = (finite_or_zero(distance) + extent) * weight > precision.largest
            return Estimate(values, error, overflows).block(node, output.dtype)

        return Answer(output, block)

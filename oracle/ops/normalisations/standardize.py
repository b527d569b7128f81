"""The formula that all normalisations share: (x - centre) * factor * scale + bias."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero, relative
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import summed
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.readings import ONE_PASS_VARIANCE
from opverify.oracle.ops.normalisations.elements import Elements, GroupErrors
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, widened
from opverify.oracle.ops.reductions.folds.totals import Totals, averaged
from opverify.types.dtypes import Array, float_info
from opverify.types.tensor import TensorType

# The difference's rounding counts twice because it is squared, and the square's once.
_SQUARED_DEVIATION_ROUNDINGS = 3
# Folding the centre into the bias rounds x * gain, centre * gain and the new bias at the size of the centre.
_FOLDED_CENTRE_ULPS = 3
_STEEPEST_SILU = 1.1

Activation = Callable[[Estimate, Array, Chunk], tuple[Estimate, Array]]
"""A last step. It turns the results within a chunk, and their natural sizes, into new ones."""


def silu(x: Estimate) -> Estimate:
    """x * sigmoid(x). The error of x goes through both factors at once, by the steepest slope of their product."""
    exact = replace(x, error=0.0)
    return (exact * functions.sigmoid(exact)).off_by(lambda: _STEEPEST_SILU * x.error)


def _squared_deviations(x: Array, centre: Array) -> Array:
    deviations = widened(x)
    deviations -= centre
    return np.asarray(np.square(deviations, out=deviations))


@dataclass(frozen=True)
class Statistics:
    spread: Estimate
    """A variance, a mean square or a sum of powers."""
    centre: Estimate | None = None
    centre_size: Array | None = None
    """The natural size of the centre, which may cancel to nothing."""

    def of_inexact(self, errors: GroupErrors) -> "Statistics":
        """For a variance or a mean square of elements that have these errors.

        The root of either is a norm, and so moves by no more than the norm of the errors.
        """

        def moved(statistic: Estimate, distance: Array) -> Estimate:
            overflows = statistic.overflows | errors.overflows
            return replace(statistic, error=statistic.error + finite_or_zero(distance), overflows=overflows)

        norm = errors.root_mean_square
        spread = moved(self.spread, norm * (norm + 2 * np.sqrt(self.spread.value)))
        return Statistics(spread, self.centre and moved(self.centre, errors.mean), self.centre_size)


def moments(groups: AlongAxes, precision: Precision) -> Statistics:
    """The population variance, and the mean."""
    totals = Totals(precision.node, groups, precision)
    mean, mean_size = totals.mean()
    sums = groups.sums(
        precision, _squared_deviations, finite_or_zero(mean.value), roundings=_SQUARED_DEVIATION_ROUNDINGS
    )
    variance = averaged(summed(precision, sums), groups.count)
    variance = replace(variance, value=np.where(np.isfinite(mean.value), variance.value, np.nan))
    # The mean's error is common to all deviations; in Welford's method each has one of its own.
    drift = finite_or_zero(np.asarray(mean.error + precision.flushed_below))
    variance = variance.off_by(lambda: finite_or_zero(drift * (drift + 2 * np.sqrt(variance.value))))
    if mean.overflows is not False:
        variance = replace(variance, overflows=variance.overflows | mean.overflows)
    if precision.node.reads(ONE_PASS_VARIANCE):
        # Also allow for mean(x * x) - mean(x) ** 2, which cancels.
        one_pass = totals.mean(power=2)[0] - mean * mean
        # Only a second look at the sums moves either value.
        moved = np.abs(one_pass.value - variance.value) if precision.node.second_look else 0
        error = np.fmax(variance.error, one_pass.error + moved)
        variance = replace(variance, error=error, overflows=variance.overflows | one_pass.overflows)
    return Statistics(variance, mean, mean_size)


@dataclass(frozen=True)
class Standardized:
    """All arrays broadcast to `x`, by way of `spread`."""

    x: Elements
    centre: Estimate | None
    factor: Estimate
    parameters: Sequence[Array]
    """The scale and then the bias, as far as there are any."""
    casts: bool
    """Whether the operator's definition returns to the tensors' own dtypes before it applies `scale` and `bias`."""
    activation: Activation | None
    spread: Callable[[Array, Chunk], Array]
    """Gives the part of the statistics or of a parameter that broadcasts to a chunk."""

    @property
    def _cast_underflow(self) -> float:
        smallest = float(float_info(self.x.dtype).smallest_subnormal)
        return max(smallest, self.factor.precision.flushed_below) if self.casts else 0.0

    def answer(self, output: TensorType) -> Answer:
        precision, centre = self.factor.precision, self.centre
        if centre is not None:
            folding = finite_or_zero(relative(centre.value, _FOLDED_CENTRE_ULPS * precision.ulp))
            centre = centre.off_by(lambda: folding)

        def block(chunk: Chunk, bounded: bool) -> Block:
            x, gain = self.x.read(precision.tracking(bounded), chunk), self.factor.over(chunk, bounded, self.spread)
            centred = x if centre is None else x - centre.over(chunk, bounded, self.spread)
            if not self.parameters:
                return (centred * gain).block(output.dtype)
            y, size = self._scaled(centred, gain, chunk, output.dtype)
            if self.activation is not None:
                y, size = self.activation(y, size, chunk)
            return y.block(output.dtype, size)

        return Answer(output, block)

    def _scaled(self, centred: Estimate, gain: Estimate, chunk: Chunk, dtype: str) -> tuple[Estimate, Array]:
        """The results, and their natural sizes."""
        working = centred.precision
        scale, *bias = (Estimate.read(working, self.spread(each, chunk)) for each in self.parameters)
        size = np.abs(scale.value)
        # A kernel may compute centred * gain first. Whatever underflows there is then multiplied by the scale.
        lost = finite_or_zero(size) * max(working.underflow, self._cast_underflow)
        y = centred * (gain * scale)
        if self.casts:
            y = y.stored_as(self.x.dtype)
        if not bias:
            return y.off_by(lambda: lost), size
        # A folded bias is rounded once more.
        addend = bias[0].off_by(lambda: finite_or_zero(relative(bias[0].value, working.ulp)) + lost)
        if self.casts:
            y = y.stored_as(dtype)
        return y + addend, size

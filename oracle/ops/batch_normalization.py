"""BatchNormalization, with given statistics or in training mode."""

from dataclasses import replace

import numpy as np

from opverify.case import Case
from opverify.dtypes import round_floats
from opverify.errors import NotCovered
from oracle.dice import Dice
from oracle.folds.estimate import Estimate, finite_or_zero
from oracle.folds.groups import AlongAxes, kept_shape, widened
from oracle.folds.standardize import exactly, reciprocal, root
from oracle.ops.normalization import Normalization, draw_epsilon, draw_parameter
from oracle.precision import Precision


class BatchNormalization(Normalization, ops=["BatchNormalization"]):
    since = 7

    def _settle(self, rank: int) -> None:
        node, wanted = self.node, self.node.case.output_count
        if rank < 1:
            node.refuse("X", "needs a batch axis, and is a scalar")
        is_per_element = "spatial" in node.attributes and not node.flag("spatial")
        self.axes = [0] if is_per_element else [0, *range(2, rank)]
        channels = (self.view[1:] if is_per_element else self.view[1:2]) or (1,)
        self._require_shape([1, 2, 3, 4], channels)
        self.parameter_shapes = [kept_shape(self.view, self.axes)] * 2
        self.momentum: float = node.attributes["momentum"]
        self.is_training = node.flag("training_mode") if node.version >= 14 else (wanted or 1) > 1
        if node.version < 14 and (wanted or 1) > 3:
            raise NotCovered("output_count", "ONNX does not say what saved_mean and saved_var hold")
        if self.is_training:
            self.outputs += [node.output(node.input(3).dtype, channels)] * min((wanted or 3) - 1, 2)

    def _given(self) -> tuple[Estimate, Estimate]:
        mean, variance = (widened(self.node.input(n).numpy()).reshape(self.parameter_shapes[0]) for n in (3, 4))
        return exactly(mean), exactly(variance)

    def _statistics(self, groups: AlongAxes, precision: Precision) -> tuple[Estimate, Estimate]:
        return super()._statistics(groups, precision) if self.is_training else self._given()

    def _factor(self, spread: Estimate, precision: Precision) -> Estimate:
        if self.is_training:
            return super()._factor(spread, precision)
        error = precision.underflow + precision.flushed_below + precision.roundoff * finite_or_zero(abs(spread.value))
        return reciprocal(root(replace(spread, error=error), precision, self.epsilon, 0, -np.inf), precision)

    def _other_outputs(
        self, centre: Estimate, spread: Estimate, factor: Estimate, precision: Precision
    ) -> list[Estimate]:
        def running(before: Estimate, current: Estimate) -> Estimate:
            kept, added = before.value * self.momentum, current.value * (1 - self.momentum)
            # 1 - momentum carries the rounding of the momentum.
            size = finite_or_zero(3 * np.abs(kept) + 3 * np.abs(added) + np.abs(current.value * self.momentum))
            error = abs(1 - self.momentum) * current.error + precision.roundoff * size
            return Estimate(kept + added, error + 2 * precision.underflow + precision.flushed_below, current.overflows)

        return list(map(running, self._given(), (centre, spread))) if self.is_training else []

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        version, rank, dtype = dice.opset(), dice.rank(2), dice.dtype()
        is_training = version >= 14 and dice.flag("training_mode", one_in=3)
        shape = dice.shape(rank, filled=range(rank) if is_training else range(1, rank))
        spatial = dice.pick([1, 1, 0], "spatial") if dice.has("spatial") else 1
        channels = shape[1:2] if spatial else shape[1:]
        given = "float32" if version >= 15 and dice.flag("mixed_dtypes", one_in=4) else dtype
        scale, bias, mean, variance = (draw_parameter(dice, given, channels) for _ in range(4))
        return dice.case(
            [dice.tensor(dtype, shape), scale, bias, mean, round_floats(np.abs(widened(variance.numpy())), given)],
            epsilon=draw_epsilon(dice),
            spatial=spatial,
            training_mode=int(is_training),
            momentum=dice.pick([None, 0.5, 0.99]) if is_training else None,
        )

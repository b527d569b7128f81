"""BatchNormalization, with given statistics or in training mode."""

from dataclasses import replace

import numpy as np

from opverify.errors import NotCovered
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.core.answer import Answer
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins
from opverify.oracle.ops.normalisations.base import Normalization, draw_epsilon, draw_parameter
from opverify.oracle.ops.normalisations.standardize import Statistics
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, kept_shape, widened
from opverify.types.case import Case
from opverify.types.dtypes import round_floats

_TRAINING_MODE_SINCE = 14
"""Before this opset, asking for more than one output means training."""
_MIXED_DTYPES_SINCE = 15
_RUNNING_ROLES = ("running_mean", "running_variance")


class BatchNormalization(Normalization, ops=["BatchNormalization"]):
    since = 7

    def _configure(self, rank: int) -> None:
        node, wanted = self.node, self.node.output_count
        if rank < 1:
            node.refuse("X", "needs a batch axis, and is a scalar")
        is_per_element = "spatial" in node.attributes and not node.flag("spatial")
        self.axes = [0] if is_per_element else [0, *range(2, rank)]
        channels = (self.view[1:] if is_per_element else self.view[1:2]) or (1,)
        self._require_shape([1, 2, 3, 4], channels)
        self.parameter_shapes = dict.fromkeys([1, 2], kept_shape(self.view, self.axes))
        self.momentum: float = node.attributes["momentum"]
        self.is_training = node.flag("training_mode") if node.version >= _TRAINING_MODE_SINCE else (wanted or 1) > 1
        if node.version < _TRAINING_MODE_SINCE and (wanted or 1) > 3:
            raise NotCovered("output_count", "ONNX does not say what saved_mean and saved_var hold")
        if self.is_training:
            for role in _RUNNING_ROLES[: (wanted or 3) - 1]:
                self._add_output(role, node.input(3).dtype, channels)

    def twins(self) -> Twins | None:
        return super().twins() if self.is_training else None

    def _given_statistics(self, precision: Precision, part: Chunk) -> list[Estimate]:
        """The mean and the variance that are inputs 3 and 4."""
        given = self._operands(dict.fromkeys([3, 4], self.parameter_shapes[1]))
        return [Estimate.read(precision, spread_over(each, part)) for each in given]

    def _statistics(self, groups: AlongAxes, precision: Precision, part: Chunk) -> Statistics:
        if self.is_training:
            return super()._statistics(groups, precision, part)
        mean, variance = self._given_statistics(precision, part)
        return Statistics(variance, mean)

    def _factor(self, spread: Estimate, part: Chunk) -> Estimate:
        # Nothing keeps a given variance from being negative.
        return super()._factor(spread, part) if self.is_training else functions.inverse_sqrt(spread + self.epsilon)

    def _other_answers(self, statistics: Statistics, factor: Estimate, part: Chunk) -> dict[str, Answer]:
        """The running mean and the running variance."""
        assert statistics.centre is not None
        momentum, answers = Estimate.constant(factor.precision, self.momentum), []
        current = (statistics.centre, statistics.spread)
        for before, now, output in zip(
            self._given_statistics(factor.precision, part), current, self.outputs[1:], strict=False
        ):
            size = finite_or_zero(np.abs(before.value) + np.abs(now.value))
            # The form before + (now - before) * (1 - momentum) rounds at the size of both.
            running = before * momentum + now * (1 - momentum)
            running = replace(running, error=running.error + factor.precision.ulp * size)
            shape = tuple(length for axis, length in enumerate(size.shape) if axis not in self.axes)
            answers.append(running.answer(output.model_copy(update={"shape": shape or (1,)}), size))
        return dict(zip(_RUNNING_ROLES, answers, strict=False))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank, dtype = generator.opset(), generator.rank(2), generator.dtype()
        is_training = version >= _TRAINING_MODE_SINCE and generator.flag("training_mode", one_in=3)
        shape = generator.shape(rank, filled=range(rank) if is_training else range(1, rank))
        spatial = generator.pick([1, 1, 0], "spatial") if generator.has("spatial") else 1
        channels = shape[1:2] if spatial else shape[1:]
        is_mixed = version >= _MIXED_DTYPES_SINCE and generator.flag("mixed_dtypes", one_in=4)
        parameter_dtype = "float32" if is_mixed else dtype
        scale, bias, mean, signed = (draw_parameter(generator, parameter_dtype, channels) for _ in range(4))
        variance = round_floats(np.abs(widened(signed.numpy())), parameter_dtype)
        return generator.case(
            [generator.tensor(dtype, shape), scale, bias, mean, variance],
            epsilon=draw_epsilon(generator),
            spatial=spatial,
            training_mode=int(is_training),
            momentum=generator.pick([None, 0.5, 0.99]) if is_training else None,
        )

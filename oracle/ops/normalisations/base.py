"""What every normalisation shares: statistics over some axes, then a scale and a bias."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import ONE_PASS_VARIANCE
from opverify.oracle.core.type_codes import named_dtype
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.judging.twins import Counting, Twins, counting_twins
from opverify.oracle.ops.normalisations.standardize import Standardized, Statistics, moments
from opverify.oracle.ops.reductions.folds.groups import AlongAxes
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor, TensorType

_STASH_TYPES = ("float32", "float16", "float64", "bfloat16")


def draw_epsilon(generator: CaseGenerator) -> float | None:
    return generator.pick([None, None, 1e-3, 1e-12, 0.5])


def draw_parameter(generator: CaseGenerator, dtype: str, shape: Sequence[int]) -> Tensor:
    return generator.tensor(dtype, shape, among=ORDINARY)


class Normalization(Operator):
    """Statistics are taken over `axes` of `view`, a reshaping of x. Inputs 1 and 2 are the scale and the bias."""

    view: Shape
    axes: list[int]
    parameter_shapes: list[Shape]
    """The shapes with which the scale and the bias, if there are any, broadcast to `view`."""
    statistic = "variance"
    """Or `mean_square`, `l1` or `l2`. Only the variance centres x."""
    epsilon_after_root = 0.0

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input(0)
        self.view, self.parameter_shapes = self.x.shape, []
        self.epsilon: float = node.attributes.get("epsilon", 0.0)
        self.stash = named_dtype(node, "stash_type", _STASH_TYPES)
        self.outputs = [node.output(self.x.dtype, self.x.shape)]
        self._configure(len(self.view))

    @abstractmethod
    def _configure(self, rank: int) -> None:
        """Validates, and sets `axes` and whatever else differs from the defaults."""

    def _require_shape(self, positions: Sequence[int], shape: Shape) -> None:
        for position in positions:
            if (given := self.node.input(position).shape) != shape:
                self.node.refuse(position, f"must have shape {list(shape)}, not {list(given)}")

    @property
    def dtypes(self) -> set[str]:
        return super().dtypes | {self.stash} if self.stash else super().dtypes

    def twins(self) -> Twins | None:
        neutral = dict([(1, 1), (2, 0)][: len(self.parameter_shapes)])
        return counting_twins(self.node, self.view, self.axes, Counting.NORM, neutral)

    def answers(self) -> list[Answer]:
        return self._answers_for(self._elements, self.view, self._parameters(), self.outputs)

    def _parameters(self) -> list[Array]:
        shapes = enumerate(self.parameter_shapes, 1)
        return [self._spread_to_x(self.node.input(position).numpy().reshape(shape)) for position, shape in shapes]

    @np.errstate(all="ignore")
    def _answers_for(self, x: Array, view: Shape, parameters: list[Array], outputs: list[TensorType]) -> list[Answer]:
        # WGSL has nothing wider than float32, and a wider stash is of no use to a narrower tensor.
        precision = Precision.of(self.node, self.x.dtype, None if self.stash == "float64" else self.stash)
        statistics = self._statistics(AlongAxes(x.reshape(view), self.axes), precision)
        factor = self._factor(statistics.spread)
        centre = statistics.centre and statistics.centre.rearranged(self._spread_to_x)
        result = Standardized(x, centre, factor.rearranged(self._spread_to_x), parameters, casts=bool(self.stash))
        return [result.answer(outputs[0]), *self._other_answers(statistics, factor, outputs[1:])]

    @cached_property
    def _elements(self) -> Array:
        return self.x.numpy()

    def _statistics(self, groups: AlongAxes, precision: Precision) -> Statistics:
        if self.statistic == "variance":
            return moments(groups, precision)
        totals = Totals(self.node, groups, precision)
        if self.statistic == "mean_square":
            spread, _ = totals.mean(power=2)
        else:
            spread, _ = totals.sum(power=1 if self.statistic == "l1" else 2)
        return Statistics(spread)

    def _factor(self, spread: Estimate) -> Estimate:
        """What the centred elements are multiplied by."""
        epsilon = Estimate.constant(spread.precision, self.epsilon)
        square = spread + epsilon
        if self.statistic == "variance":
            # A variance that has cancelled may be negative, and its root NaN.
            square = square.overflowing_at(lambda: square.value < square.error, ONE_PASS_VARIANCE)
        if self.epsilon_after_root:
            return 1 / (functions.sqrt(square, floor=0) + self.epsilon_after_root)
        return functions.inverse_sqrt(square, floor=float(epsilon.value - epsilon.error))

    def _other_answers(self, statistics: Statistics, factor: Estimate, outputs: list[TensorType]) -> list[Answer]:
        """The optional outputs: by default the mean, and then the inverse of the standard deviation."""
        saved = [(statistics.centre, statistics.centre_size), (factor, None)]
        return [each.answer(output, size) for (each, size), output in zip(saved, outputs, strict=False) if each]

    def _spread_to_x(self, array: Array) -> Array:
        """Turns an array that broadcasts to `view` into one that broadcasts to x."""
        return array

"""Layer, RMS, group, instance, Lp and mean-variance normalisation."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, chunk_shape, spread_over, whole_chunk
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import LOST_INTERMEDIATE, ONE_PASS_VARIANCE
from opverify.oracle.core.type_codes import named_dtype
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.judging.twins import Counting, Twins, counting_twins
from opverify.oracle.ops.normalisations.standardize import Standardized, Statistics, moments
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, kept_shape, widened
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor, TensorType

_STASH_TYPES = ("float32", "float16", "float64", "bfloat16")
_SAFE_EXPONENT = 500
"""The square of a float64 whose exponent is within this is a normal number."""


def draw_epsilon(generator: CaseGenerator) -> float | None:
    return generator.pick([None, None, 1e-3, 1e-12, 0.5])


def draw_parameter(generator: CaseGenerator, dtype: str, shape: Sequence[int]) -> Tensor:
    return generator.tensor(dtype, shape, among=ORDINARY)


class Normalization(Operator):
    """Statistics are taken over `axes` of `view`, a reshaping of x. Inputs 1 and 2 are the scale and the bias."""

    view: Shape
    axes: list[int]
    parameter_shapes: list[Shape]
    """Of the scale and the bias, where there are any, as they broadcast to `view`."""
    statistic = "variance"
    """Or `mean_square`, `l1` or `l2`, which do not centre x."""
    epsilon_after_root = 0.0

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input(0)
        self.view, self.parameter_shapes = self.x.shape, []
        self.epsilon: float = node.attributes.get("epsilon", 0.0)
        self.stash = named_dtype(node, "stash_type", _STASH_TYPES)
        self.outputs = [node.output(self.x.dtype, self.x.shape)]
        self._settle(len(self.view))

    @abstractmethod
    def _settle(self, rank: int) -> None:
        """Validates, and sets `axes` and whatever else differs from the defaults."""

    def _require_shape(self, positions: Sequence[int], shape: Shape) -> None:
        for position in positions:
            if (given := self.node.input(position).shape) != shape:
                self.node.refuse(position, f"must have shape {list(shape)}, not {list(given)}")

    @property
    def dtypes(self) -> set[str]:
        return super().dtypes | set(filter(None, [self.stash]))

    def twins(self) -> Twins | None:
        return counting_twins(self.node, self.view, self.axes, Counting.NORM)

    def answers(self) -> list[Answer]:
        return self._answers_for(self._elements, self.view, self._parameters(), self.outputs)

    def _parameters(self) -> list[Array]:
        shapes = enumerate(self.parameter_shapes, 1)
        return [self._over_x(self.node.input(position).numpy().reshape(shape)) for position, shape in shapes]

    @np.errstate(all="ignore")
    def _answers_for(self, x: Array, view: Shape, parameters: list[Array], outputs: list[TensorType]) -> list[Answer]:
        # WGSL has nothing wider than float32, and a wider stash is of no use to a narrower tensor.
        precision = Precision.of(self.node, self.x.dtype, None if self.stash == "float64" else self.stash)
        statistics = self._statistics(AlongAxes(x.reshape(view), self.axes), precision)
        factor = self._factor(statistics.spread)
        centre = statistics.centre and statistics.centre.rearranged(self._over_x)
        result = Standardized(x, centre, factor.rearranged(self._over_x), parameters, casts=bool(self.stash))
        return [result.answer(outputs[0]), *self._other_answers(statistics, factor, outputs[1:])]

    @cached_property
    def _elements(self) -> Array:
        return self.x.numpy()

    def _statistics(self, groups: AlongAxes, precision: Precision) -> Statistics:
        if self.statistic == "variance":
            return moments(groups, precision)
        totals = Totals(self.node, groups, precision)
        spread, _ = totals.mean(power=2) if self.statistic == "mean_square" else totals.sum(int(self.statistic[1]))
        return Statistics(spread)

    def _factor(self, spread: Estimate) -> Estimate:
        epsilon = Estimate.constant(spread.precision, self.epsilon)
        square = spread + epsilon
        if self.statistic == "variance":
            # A variance that has cancelled may be negative, and its root NaN.
            square = square.overflowing_at(lambda: square.value < square.error, ONE_PASS_VARIANCE)
        if self.epsilon_after_root:
            return 1 / (functions.sqrt(square, floor=0) + self.epsilon_after_root)
        return functions.inverse_sqrt(square, floor=float(epsilon.value - epsilon.error))

    def _other_answers(self, statistics: Statistics, factor: Estimate, outputs: list[TensorType]) -> list[Answer]:
        saved = [(statistics.centre, statistics.centre_size), (factor, None)]
        return [each.answer(output, size) for (each, size), output in zip(saved, outputs, strict=False) if each]

    def _over_x(self, array: Array) -> Array:
        """From broadcasting to `view`, to broadcasting to x."""
        return array


class LayerNormalization(Normalization, ops=["LayerNormalization", "RMSNormalization"]):
    def _settle(self, rank: int) -> None:
        node = self.node
        (axis,) = node.axes("axis", [node.attributes["axis"]], rank)
        self.axes = list(range(axis, rank))
        for position in range(1, len(node.inputs)):
            given = node.input(position).shape
            shape = (1,) * (rank - len(given)) + given
            if len(shape) > rank or any(n not in (1, whole) for n, whole in zip(shape, self.view, strict=True)):
                node.refuse(position, f"shape {list(given)} does not broadcast to X's {list(self.view)}")
            self.parameter_shapes.append(shape)
        if node.op == "RMSNormalization":
            self.statistic = "mean_square"
            self.outputs = [node.output(node.input(1).dtype, self.view)]
            return
        if self.stash not in ("float32", "bfloat16"):
            node.refuse("stash_type", "must be 1 or 16, since Mean and InvStdDev are float32 or bfloat16")
        saved = node.output(self.stash, kept_shape(self.view, self.axes))
        self.outputs += [saved, saved][: (node.case.output_count or 1) - 1]

    def answers(self) -> list[Answer]:
        """A few rows at a time, since the statistics of many short rows would outweigh the tensor."""
        x, parameters, first_axis = self._elements, self._parameters(), self.axes[0]

        def piece(position: int, chunk: Chunk, described: TensorType) -> Answer:
            rows = (*chunk[:first_axis], *whole_chunk(x.shape)[first_axis:])
            shapes = [chunk_shape(rows), *[kept_shape(chunk_shape(rows), self.axes)] * 2]
            outputs = [
                each.model_copy(update={"shape": shape}) for each, shape in zip(self.outputs, shapes, strict=False)
            ]
            return self._answers_for(x[rows], shapes[0], [spread_over(each, rows) for each in parameters], outputs)[
                position
            ]

        return [
            Answer.in_pieces(output, partial(piece, position), tuple(self.axes))
            for position, output in enumerate(self.outputs)
        ]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank, dtype = generator.rank(1), generator.dtype()
        axis = generator.axis(rank) if generator.flag() else -1
        shape = generator.shape(rank, filled=range(axis % rank, rank))
        covered = shape[axis:]
        if generator.flag("broadcast", one_in=5):
            covered = tuple(generator.pick([length, 1]) for length in shape[generator.integer(0, rank - 1) :])
        inputs = [generator.tensor(dtype, shape), draw_parameter(generator, dtype, covered)]
        if generator.has("B") and not generator.flag("no_bias", one_in=4):
            inputs.append(draw_parameter(generator, dtype, covered))
        outputs = generator.pick([1, 1, 3, 2], "outputs") if generator.has("B") else None
        return generator.case(inputs, outputs, axis=axis, epsilon=draw_epsilon(generator))


class GroupNormalization(Normalization, ops=["GroupNormalization", "InstanceNormalization"]):
    since = 7

    def _settle(self, rank: int) -> None:
        node = self.node
        if rank < 2:
            node.refuse(0, f"needs batch and channel axes, and {self.x} has rank {rank}")
        batch, channels, *spatial = self.x.shape
        groups = node.attributes.get("num_groups", channels)
        if "num_groups" in node.attributes and (groups < 1 or channels % groups or groups > max(channels, 1)):
            node.refuse("num_groups", f"{groups} does not divide the {channels} channels")
        members = channels // groups if groups else 1
        self.view, self.axes = (batch, groups, members, *spatial), list(range(2, rank + 1))
        is_per_group = node.op == "GroupNormalization" and node.version < 21
        self._require_shape([1, 2], (groups if is_per_group else channels,))
        self.parameter_shapes = [(1, groups, 1 if is_per_group else members, *[1] * len(spatial))] * 2

    def _over_x(self, array: Array) -> Array:
        by_channel = np.broadcast_to(array, (array.shape[0], *self.view[1:3], *array.shape[3:]))
        return by_channel.reshape(array.shape[0], self.x.shape[1], *array.shape[3:])

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank, dtype = generator.opset(), generator.rank(3), generator.dtype()
        shape = generator.shape(rank, filled=range(1, rank))
        groups = generator.pick([n for n in range(1, min(shape[1], 64) + 1) if shape[1] % n == 0])
        length = groups if generator.has("num_groups") and version < 21 else shape[1]
        inputs = [generator.tensor(dtype, shape), *(draw_parameter(generator, dtype, [length]) for _ in range(2))]
        return generator.case(inputs, num_groups=groups, epsilon=draw_epsilon(generator))


class LpNormalization(Normalization, ops=["LpNormalization"]):
    def _settle(self, rank: int) -> None:
        node = self.node
        self.axes = node.axes("axis", [node.attributes["axis"]], rank)
        if node.attributes["p"] not in (1, 2):
            node.refuse("p", f"must be 1 or 2, not {node.attributes['p']}")
        self.statistic = f"l{node.attributes['p']}"

    @cached_property
    def _peaks(self) -> Array:
        return AlongAxes(self.x.numpy(), self.axes).fold(np.maximum, lambda x: np.abs(widened(x)), 0)

    @cached_property
    def _excess(self) -> Array:
        """The exponent of each group that lies so near an end of float64's range that its norm would leave it."""
        exponents = np.frexp(self._peaks)[1]
        return np.asarray(exponents * (np.abs(exponents) > _SAFE_EXPONENT))

    @cached_property
    def _elements(self) -> Array:
        """The result does not depend on a group's scale."""
        return np.ldexp(self.x.numpy(), -self._excess) if self._excess.any() else self.x.numpy()

    def _factor(self, spread: Estimate) -> Estimate:
        factor = 1 / spread if self.statistic == "l1" else functions.inverse_sqrt(spread, floor=0)
        is_zero, error = self._peaks == 0, factor.error
        if self._excess.any() and self.node.reads(LOST_INTERMEDIATE):
            error = np.where(self._excess != 0, np.inf, error)
        return replace(factor, value=np.where(is_zero, 0, factor.value), error=np.where(is_zero, 0, error))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(1)
        return generator.case(
            [generator.tensor(generator.dtype(), generator.shape(rank))],
            axis=generator.axis(rank),
            p=generator.pick([2, 1], "p"),
        )


class MeanVarianceNormalization(Normalization, ops=["MeanVarianceNormalization"]):
    def _settle(self, rank: int) -> None:
        self.axes = self.node.axes("axes", self.node.numbers("axes") or range(rank), rank)
        self.epsilon, self.epsilon_after_root = 0.0, self.node.attributes.get("epsilon", 1e-9)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(1)
        axes = None if rank == 4 and generator.flag() else generator.axes(rank)
        shape, last = list(generator.shape(rank)), axes[0] if axes else -1
        # A lone element has no variance, and 1 / epsilon magnifies its roundings until any result is right.
        shape[last] += shape[last] == 1
        return generator.case([generator.tensor(generator.dtype(), shape)], axes=axes, epsilon=draw_epsilon(generator))

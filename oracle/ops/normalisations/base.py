"""What every normalisation shares: statistics over some axes, then a scale and a bias."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, chunk_shape, spread_over, whole_chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import ONE_PASS_VARIANCE
from opverify.oracle.core.type_codes import named_dtype
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.judging.twins import Counting, Twins, counting_twins
from opverify.oracle.ops.normalisations.elements import Elements
from opverify.oracle.ops.normalisations.standardize import Activation, Standardized, Statistics, moments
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
    """Statistics are taken over `axes` of `view`, a reshaping of x."""

    view: Shape
    axes: list[int]
    split_axis: int | None = None
    """The axis of x that is two in `view`: its groups, and their members."""
    parameter_shapes: dict[int, Shape]
    """By position, the scale and then the bias, as far as there are any, with the shapes that broadcast to `view`."""
    addend_shapes: dict[int, Shape]
    """Likewise the inputs that are added to x before all else."""
    roles: list[str]
    """What each output holds: `result`, `mean`, `factor` (the inverse of the deviation), `sum`, or another thing."""
    statistic = "variance"
    """Or `mean_square`, `l1` or `l2`. Only the variance centres x."""
    epsilon_after_root = 0.0
    activation = ""
    """`silu` or `sigmoid`. It is applied to the input at `gate_position`, or else to the result."""
    gate_position: int | None = None

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = self._type_of_x()
        self.view, self.parameter_shapes, self.addend_shapes = self.x.shape, {}, {}
        self.epsilon: float = node.attributes.get("epsilon", 0.0)
        self.stash = named_dtype(node, "stash_type", _STASH_TYPES)
        self.casts = bool(self.stash)
        """Whether the definition returns to the tensors' own dtypes before it applies the scale and the bias."""
        self.outputs, self.roles = [node.output(self.x.dtype, self.x.shape)], ["result"]
        self._configure(len(self.view))

    def _type_of_x(self) -> TensorType:
        return self.node.input(0)

    @abstractmethod
    def _configure(self, rank: int) -> None:
        """Validates, and sets `axes` and whatever else differs from the defaults."""

    def _require_shape(self, positions: Sequence[int], shape: Shape) -> None:
        for position in positions:
            if (given := self.node.input(position).shape) != shape:
                self.node.refuse(position, f"must have shape {list(shape)}, not {list(given)}")

    def _add_output(self, role: str, dtype: str, shape: Shape) -> None:
        self.roles.append(role)
        self.outputs.append(self.node.output(dtype, shape))

    @property
    def dtypes(self) -> set[str]:
        return super().dtypes | {self.stash} if self.stash else super().dtypes

    def twins(self) -> Twins | None:
        return counting_twins(self.node, self.view, self.axes, Counting.NORM, self._twin_constants())

    def _twin_constants(self) -> dict[int, int]:
        """The values with which the other inputs leave the normalised elements as they are."""
        return dict.fromkeys(self.addend_shapes, 0) | dict(zip(self.parameter_shapes, (1, 0), strict=False))

    def answers(self) -> list[Answer]:
        by_role = self._normalised(whole_chunk(self.x.shape), self.view)
        return [self._sum() if role == "sum" else by_role[role] for role in self.roles]

    def elements(self, part: Chunk) -> Elements:
        """What is normalised, within a part of x."""
        return Elements([spread_over(each, part) for each in (self._elements, *self._addends)])

    @cached_property
    def _elements(self) -> Array:
        return self.node.input(0).numpy()

    @cached_property
    def _addends(self) -> list[Array]:
        return self._operands(self.addend_shapes)

    @cached_property
    def _parameters(self) -> list[Array]:
        return self._operands(self.parameter_shapes)

    def _operands(self, shapes: dict[int, Shape]) -> list[Array]:
        return [self._spread_to_x(self.node.input(at).numpy().reshape(shape)) for at, shape in shapes.items()]

    def _precision(self) -> Precision:
        # WGSL has nothing wider than float32, and a wider stash is of no use to a narrower tensor.
        return Precision.of(self.node, self.x.dtype, None if self.stash == "float64" else self.stash)

    def _sum(self) -> Answer:
        precision = self._precision()

        def block(chunk: Chunk, bounded: bool) -> Block:
            total = self.elements(chunk).total(precision.tracking(bounded), whole_chunk(chunk_shape(chunk)))
            return total.block(self.x.dtype)

        return Answer(self.outputs[self.roles.index("sum")], block)

    @np.errstate(all="ignore")
    def _normalised(self, part: Chunk, view: Shape) -> dict[str, Answer]:
        """By role, the outputs that need statistics, for a `part` of x with whole groups that is seen as `view`."""
        precision, elements = self._precision(), self.elements(part)
        statistics = self._statistics(AlongAxes(elements.values.reshape(view), self.axes), precision)
        if elements.is_sum:
            statistics = statistics.of_inexact(elements.errors_by_group(precision, view, self.axes))
        factor = self._factor(statistics.spread)
        result = Standardized(
            elements,
            statistics.centre and statistics.centre.rearranged(self._spread_to_x),
            factor.rearranged(self._spread_to_x),
            [spread_over(each, part) for each in self._parameters],
            self.casts,
            self._activation(part),
        )
        output = self.outputs[0].model_copy(update={"shape": chunk_shape(part)})
        return {"result": result.answer(output), **self._other_answers(statistics, factor)}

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

    def _activation(self, part: Chunk) -> Activation | None:
        """For chunks that are counted within `part`."""
        return None

    def _other_answers(self, statistics: Statistics, factor: Estimate) -> dict[str, Answer]:
        """The saved statistics. Where x is not centred, its mean is saved as 0."""
        shape = factor.value.shape
        centre = statistics.centre or Estimate(factor.precision, np.zeros(shape))
        saved = {"mean": (centre, statistics.centre_size), "factor": (factor, None)}
        return {
            role: saved[role][0].answer(output.model_copy(update={"shape": shape}), saved[role][1])
            for role, output in zip(self.roles, self.outputs, strict=True)
            if role in saved
        }

    def _spread_to_x(self, array: Array) -> Array:
        """Turns an array that broadcasts to `view` into one that broadcasts to x."""
        if (axis := self.split_axis) is None:
            return array
        before, after = array.shape[:axis], array.shape[axis + 2 :]
        by_member = np.broadcast_to(array, (*before, *self.view[axis : axis + 2], *after))
        return by_member.reshape(*before, self.x.shape[axis], *after)


class RowNormalization(Normalization):
    """One whose groups lie within the last axes. The statistics of many short rows would outweigh the tensor."""

    def answers(self) -> list[Answer]:
        return [self._sum() if role == "sum" else self._by_rows(role) for role in self.roles]

    def _by_rows(self, role: str) -> Answer:
        first_axis = self.axes[0] if self.split_axis is None else self.split_axis
        uncut = tuple(range(first_axis, len(self.x.shape)))
        return Answer.in_pieces(self.outputs[self.roles.index(role)], partial(self._piece, role, first_axis), uncut)

    def _piece(self, role: str, first_axis: int, chunk: Chunk, described: TensorType) -> Answer:
        rows = (*chunk[:first_axis], *whole_chunk(self.x.shape)[first_axis:])
        return self._normalised(rows, (*chunk_shape(rows)[:first_axis], *self.view[first_axis:]))[role]

"""What every normalisation shares: statistics over some axes, then a scale and a bias."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, chunk_shape, fits_a_chunk, spread_over, whole_chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import ONE_PASS_VARIANCE
from opverify.oracle.core.type_codes import named_dtype
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.judging.twins import Counting, Twins, counting_twins
from opverify.oracle.ops.normalisations.elements import Elements
from opverify.oracle.ops.normalisations.split_axis import SplitAxis
from opverify.oracle.ops.normalisations.standardize import Activation, Standardized, Statistics, moments
from opverify.oracle.ops.reductions.folds.groups import AlongAxes
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor, TensorType

_STASH_TYPES = ("float32", "float16", "float64", "bfloat16")
_SMALL_GROUP = 256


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
        if not self._goes_in_pieces:
            at_once = self._normalised(whole_chunk(self.x.shape))
            return [self._sum() if role == "sum" else at_once[role] for role in self.roles]
        return [self._sum() if role == "sum" else self._in_pieces(role) for role in self.roles]

    @property
    def _goes_in_pieces(self) -> bool:
        """The statistics of many small groups would outweigh the tensor."""
        return math.prod(self.view[axis] for axis in self.axes) < _SMALL_GROUP and not fits_a_chunk(self.x.size)

    def _in_pieces(self, role: str) -> Answer:
        output, whole, split = self.outputs[self.roles.index(role)], whole_chunk(self.x.shape), self._split
        axes = self.axes
        if split:
            axes = [axis - (axis > split.axis) for axis in axes if axis != split.axis + 1]
        if role == "result":
            grains = {split.axis: split.members} if split else None
            return Answer.in_pieces(output, lambda part, _: self._normalised(part)[role], tuple(axes), grains)

        def of_groups(chunk: Chunk, described: TensorType) -> Answer:
            """An output with an element for each group may have the axes of x, or lack those of the groups."""
            kept = iter([cut for axis, cut in enumerate(chunk) if len(chunk) < len(whole) or axis not in axes])
            return self._normalised(tuple(cut if axis in axes else next(kept) for axis, cut in enumerate(whole)))[role]

        return Answer.in_pieces(output, of_groups)

    @cached_property
    def _split(self) -> SplitAxis | None:
        return None if self.split_axis is None else SplitAxis(self.split_axis, self.view[self.split_axis + 1] or 1)

    def elements(self, part: Chunk) -> Elements:
        """What is normalised, within a part of x."""
        return Elements([spread_over(each, part) for each in (self._elements, *self._addends)])

    def listed(self, groups: Array, take: Callable[[Array], Array]) -> Array:
        """The elements of the groups with these numbers. `take` gives those groups of an array, in float64."""
        return np.asarray(reduce(np.add, map(take, self._viewed(self.elements(whole_chunk(self.x.shape))).addends)))

    def _viewed(self, elements: Elements) -> Elements:
        """As `view` has them."""
        return Elements([self._split.viewed(each) for each in elements.addends]) if self._split else elements

    @cached_property
    def _elements(self) -> Array:
        return self.node.input(0).numpy()

    @cached_property
    def _addends(self) -> list[Array]:
        """With the axes of x."""
        addends, axis = self._operands(self.addend_shapes), self.split_axis
        if axis is None:
            return addends
        return [each.reshape(*each.shape[:axis], self.x.shape[axis], *each.shape[axis + 2 :]) for each in addends]

    def _operands(self, shapes: dict[int, Shape]) -> list[Array]:
        return [self.node.input(at).numpy().reshape(shape) for at, shape in shapes.items()]

    def _parameters(self, part: Chunk) -> list[Array]:
        """With the axes of `view`."""
        if split := self._split:
            cut = part[split.axis]
            groups = slice(cut.start // split.members, cut.stop // split.members)
            part = (*part[: split.axis], groups, slice(0, split.members), *part[split.axis + 1 :])
        return [spread_over(each, part) for each in self._operands(self.parameter_shapes)]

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
    def _normalised(self, part: Chunk) -> dict[str, Answer]:
        """By role, the outputs that need statistics, for a `part` of x with whole groups."""
        precision, elements = self._precision(), self.elements(part)
        viewed = self._viewed(elements)
        statistics = self._statistics(viewed.groups(self.axes), precision, part)
        if elements.is_sum:
            statistics = statistics.of_inexact(viewed.errors_by_group(precision, self.axes))
        factor = self._factor(statistics.spread, part)
        result = Standardized(
            elements,
            statistics.centre,
            factor,
            self._parameters(part),
            self.casts,
            self._activation(part),
            self._split.spread_over if self._split else spread_over,
        )
        output = self.outputs[0].model_copy(update={"shape": chunk_shape(part)})
        return {"result": result.answer(output), **self._other_answers(statistics, factor, part)}

    def _statistics(self, groups: AlongAxes, precision: Precision, part: Chunk) -> Statistics:
        if self.statistic == "variance":
            return moments(groups, precision)
        totals = Totals(self.node, groups, precision)
        if self.statistic == "mean_square":
            spread, _ = totals.mean(power=2)
        else:
            spread, _ = totals.sum(power=1 if self.statistic == "l1" else 2)
        return Statistics(spread)

    def _factor(self, spread: Estimate, part: Chunk) -> Estimate:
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

    def _other_answers(self, statistics: Statistics, factor: Estimate, part: Chunk) -> dict[str, Answer]:
        """The saved statistics. Where x is not centred, its mean is saved as 0."""
        shape = factor.value.shape
        centre = statistics.centre or Estimate(factor.precision, np.zeros(shape))
        saved = {"mean": (centre, statistics.centre_size), "factor": (factor, None)}
        return {
            role: saved[role][0].answer(output.model_copy(update={"shape": shape}), saved[role][1])
            for role, output in zip(self.roles, self.outputs, strict=True)
            if role in saved
        }


class RowNormalization(Normalization):
    """One whose groups lie within the last axes. A chunk of whole rows stays in the cache from start to end."""

    @property
    def _goes_in_pieces(self) -> bool:
        return True

"""The Reduce operators, GlobalAveragePool and GlobalLpPool."""

from collections.abc import Sequence

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.sums import Sums, summed
from opverify.oracle.compute.chunks import Chunk, fits_a_chunk
from opverify.oracle.core.answer import Answer, exact_answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import LOST_INTERMEDIATE
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.judging.twins import Counting, Twins, counting_twins, sum_twins
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.reductions.folds.exponentials import Exponentials
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, kept_shape, widened
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.oracle.ops.windows.geometry import require_channels
from opverify.types.case import Case
from opverify.types.dtypes import Array, is_float
from opverify.types.tensor import TensorType

_KINDS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
POWERS = {"L1": 1, "L2": 2, "SumSquare": 2}
"""The kinds that add up a power of the magnitudes."""
_COUNTING = {"L2": Counting.NORM, "LogSum": Counting.LOG_OF_SUM, "LogSumExp": Counting.LOG_OF_EXPONENTIALS}


def reduced_output(node: Node, dtype: str, axes: Sequence[int]) -> TensorType:
    shape = kept_shape(node.input(0).shape, axes)
    if "keepdims" in node.attributes and not node.flag("keepdims"):
        shape = tuple(length for axis, length in enumerate(shape) if axis not in axes)
    return node.output(dtype, shape)


class Reduce(Operator, ops=[f"Reduce{kind}" for kind in _KINDS]):
    p = 0
    """The exponent of the kind Lp."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input(0)
        self.kind, self.axes = self._kind_and_axes(len(self.x.shape))
        self.outputs = [reduced_output(node, self.x.dtype, self.axes)]

    def _kind_and_axes(self, rank: int) -> tuple[str, list[int]]:
        node = self.node
        keeps_all = node.flag("noop_with_empty_axes")
        given = node.numbers("axes") or ([] if keeps_all else range(rank))
        return node.op.removeprefix("Reduce"), node.axes("axes", given, rank)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank = generator.opset(), generator.rank(0)
        lists_axes = rank > 0 and not generator.flag("all_axes", one_in=6)
        axes = generator.axes(rank, negative=version >= NEGATIVE_AXES_SINCE) if lists_axes else None
        reduced = range(rank) if axes is None else [axis % rank for axis in axes]
        # The mean of nothing is undefined.
        filled = reduced if generator.op == "ReduceMean" else ()
        data = generator.tensor(generator.dtype(), generator.shape(rank, filled=filled))
        keepdims = generator.pick([1, 0], "keepdims")
        if not generator.has("noop_with_empty_axes"):
            return generator.case([data], axes=axes, keepdims=keepdims)
        given = int64s(axes or []) if axes or generator.flag() else None
        noop = int(generator.flag("noop_with_empty_axes", one_in=3))
        return generator.case([data, given], keepdims=keepdims, noop_with_empty_axes=noop)

    def answers(self) -> list[Answer]:
        x, output = self.x.numpy(), self.outputs[0]
        if fits_a_chunk(output.size):
            return [self._answer(x, output)]

        def piece(chunk: Chunk, described: TensorType) -> Answer:
            cuts = list(chunk)
            keeps_axes = len(chunk) == x.ndim
            for axis in sorted(self.axes):
                if keeps_axes:
                    cuts[axis] = slice(None)
                else:
                    cuts.insert(axis, slice(None))
            return self._answer(x[*cuts], described)

        return [Answer.in_pieces(output, piece)]

    def twins(self) -> Twins | None:
        if self.kind in _COUNTING:
            return counting_twins(self.node, self.x.shape, self.axes, _COUNTING[self.kind])
        is_linear = self.kind in ("Sum", "L1", "SumSquare", "Mean")
        return sum_twins(self.node, self.axes, is_mean=self.kind == "Mean") if is_linear else None

    @np.errstate(all="ignore")
    def _answer(self, x: Array, output: TensorType) -> Answer:
        groups, kind = AlongAxes(x, self.axes), self.kind
        totals = Totals(self.node, groups)
        if kind in ("Max", "Min"):
            return totals.extreme(output, largest=kind == "Max")
        if kind in ("Sum", "Prod", "L1", "SumSquare"):
            return totals.total(output, np.multiply if kind == "Prod" else np.add, POWERS.get(kind))
        is_integer = not is_float(output.dtype)
        if groups.count == 0 and (kind == "Mean" or (is_integer and kind.startswith("Log"))):
            # ONNX calls these undefined.
            values = np.full(output.shape, 0 if is_integer else np.nan, groups.x.dtype)
            return exact_answer(output, values, lambda actual: np.ones(actual.shape, bool))
        if kind == "Mean" and is_integer:
            return totals.truncated_mean(output)
        estimate, size = self._estimate(groups, totals)
        if is_integer:
            # No integer stands for the logarithm of a sum that is not positive, and the sum may be an integer too.
            reach = groups.fold(np.add, lambda x: np.abs(widened(x)) ** POWERS.get(kind, 1), 0)
            wraps = (reach > np.iinfo(output.dtype).max) & (kind != "LogSumExp")
            is_undefined = ~np.isfinite(estimate.value) | wraps
            estimate = estimate.overflowing_at(lambda: is_undefined, LOST_INTERMEDIATE)
        return estimate.answer(output, size)

    def _estimate(self, groups: AlongAxes, totals: Totals) -> tuple[Estimate, Array | float | None]:
        """The result and its natural size, for the kinds that go on from a sum."""
        match self.kind:
            case "Mean":
                return totals.mean()
            case "L2":
                return functions.sqrt(totals.sum(power=2)[0], floor=0), None
            case "LogSum":
                return functions.log(totals.sum()[0]), 1.0
            case "LogSumExp":
                exponentials = Exponentials(groups, totals.precision)
                return functions.log(exponentials.total) + Estimate(totals.precision, exponentials.shift), 1.0
        return self._p_norm(groups, totals), None

    def _p_norm(self, groups: AlongAxes, totals: Totals) -> Estimate:
        """Works relative to the largest magnitude, whose power need not fit float64."""
        precision, p = totals.precision, self.p

        def powers(x: Array, unit: Array) -> Array:
            return np.asarray((np.abs(widened(x)) / unit) ** float(p))

        peak = groups.fold(np.maximum, lambda x: finite_or_zero(np.abs(widened(x))), 0)
        unit = np.where(peak > 0, peak, 1)
        norm = unit * groups.fold(np.add, powers, 0, unit) ** (1 / p)
        ones = np.ones(norm.shape)
        shares = Sums(ones, ones, groups.count, lambda: groups.losses(precision, True, powers, norm))
        return functions.p_norm(norm, p, groups.count, summed(precision, shares))


class GlobalPool(Reduce, ops=["GlobalAveragePool", "GlobalLpPool"]):
    def _kind_and_axes(self, rank: int) -> tuple[str, list[int]]:
        require_channels(self.node)
        kind = "Mean"
        if self.node.op == "GlobalLpPool":
            self.p = self.node.attributes["p"]
            if self.p < 1:
                self.node.refuse("p", f"must be at least 1, not {self.p}")
            kind = {1: "L1", 2: "L2"}.get(self.p, "Lp")
        return kind, list(range(2, rank))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(3)
        x = generator.tensor(generator.dtype(), generator.shape(rank, filled=range(2, rank)))
        return generator.case([x], p=generator.pick([2, 1, 3, 4], "p") if generator.has("p") else None)

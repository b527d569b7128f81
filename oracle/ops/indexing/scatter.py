"""Scatter, ScatterElements and ScatterND."""

from functools import cache, partial

import numpy as np

from opverify.oracle.compute.arrays import copied
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator, checked
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.indexing.addressing import Addressing, draw_elements, draw_tuples
from opverify.oracle.ops.indexing.last_write import scattered
from opverify.oracle.ops.indexing.writes import Offsets, Scattered, Writes, flat_range
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape, is_float
from opverify.types.tensor import TensorType

_REDUCTIONS_SINCE = 16
_LATER_REDUCTIONS = {"max": 18, "min": 18, "mean": 29}
"""The opset at which each came in."""


def _reductions(version: int) -> list[str]:
    return ["none", "add", "mul", *(name for name, since in _LATER_REDUCTIONS.items() if version >= since)]


def _slots(node: Node, addressing: Addressing) -> tuple[Array, Shape, Offsets]:
    """The updates by slot, how the slots are arranged, and where they go."""
    updates = node.input("updates").numpy().reshape(addressing.slots, addressing.inner)
    return updates, addressing.grid, partial(addressing.offsets, node.input("indices").numpy())


class Scatter(Operator, ops=["Scatter", "ScatterElements", "ScatterND"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.data, self.indices, self.updates = node.input("data"), node.input("indices"), node.input("updates")
        self.addressing = Addressing.of_tuples(node) if node.op == "ScatterND" else Addressing.of_elements(node)
        if self.updates.shape != self.addressing.shape:
            node.refuse("updates", f"must have shape {list(self.addressing.shape)}, not {list(self.updates.shape)}")
        has_reduction = node.version >= _REDUCTIONS_SINCE
        self.reduction = node.choice("reduction", _reductions(node.version)) if has_reduction else "none"
        if self.data.dtype == "bool":
            if self.reduction == "mean":
                node.refuse("reduction", "there is no mean of bool")
            self.reduction = {"add": "max", "mul": "min"}.get(self.reduction, self.reduction)
        self.outputs = [node.output(self.data.dtype, self.data.shape)]
        # Check the limits before reading the indices, which may be huge.
        self.addressing.check_range(checked(self).node)
        addressing = self.addressing
        self._sorted_writes = cache(lambda: Writes.sorted(*_slots(node, addressing)))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        has_reduction = version >= _REDUCTIONS_SINCE
        reduction = generator.pick(["none", *_reductions(version)], "reduction") if has_reduction else None
        if generator.op == "ScatterND":
            data, indices, axis = draw_tuples(generator)
            shape = indices.shape[:-1] + data.shape[indices.shape[-1] :]
        else:
            data, indices, axis = draw_elements(generator, negative=version >= NEGATIVE_AXES_SINCE)
            shape = indices.shape
        if (reduction, data.dtype) == ("mean", "bool"):
            reduction = "add"
        return generator.case([data, indices, generator.tensor(data.dtype, shape)], axis=axis, reduction=reduction)

    def redone(self, node: Node) -> Operator:
        other = super().redone(node)
        assert isinstance(other, Scatter)
        other._sorted_writes = self._sorted_writes
        return other

    def answers(self) -> list[Answer]:
        data, output = self.data.numpy(), self.outputs[0]
        if not self.updates.size:
            return [Answer.whole(output, data)]
        if self.reduction == "none":
            return [scattered(self.node, output, copied(data).ravel(), *_slots(self.node, self.addressing))]
        writes = self._sorted_writes()

        def piece(chunk: Chunk, described: TensorType) -> Answer:
            groups = Scattered(data.ravel(), flat_range(chunk, output.shape), writes)
            return self._reduced(Totals(self.node, groups), described)

        return [Answer.in_pieces(output, piece)]

    @np.errstate(all="ignore")
    def _reduced(self, totals: Totals, output: TensorType) -> Answer:
        if self.reduction in ("max", "min"):
            return totals.extreme(output, largest=self.reduction == "max")
        if self.reduction == "mean":
            if not is_float(output.dtype):
                return totals.floored_mean(output)
            mean, size = totals.mean()
            return mean.answer(output, size)
        return totals.total(output, np.add if self.reduction == "add" else np.multiply)

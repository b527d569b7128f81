"""Scatter, ScatterElements and ScatterND."""

import numpy as np

from opverify.oracle.compute.arrays import copied, filled, store
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator, checked
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.indexing.addressing import Addressing, draw_elements, draw_tuples
from opverify.oracle.ops.indexing.last_write import scattered
from opverify.oracle.ops.reductions.folds.groups import Scattered
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.types.case import Case
from opverify.types.dtypes import Array, is_float

_REDUCTIONS_SINCE = 16
_LATER_REDUCTIONS = {"max": 18, "min": 18, "mean": 29}
"""The opset at which each came in."""


def _reductions(version: int) -> list[str]:
    return ["none", "add", "mul", *(name for name, since in _LATER_REDUCTIONS.items() if version >= since)]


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

    @np.errstate(all="ignore")
    def answers(self) -> list[Answer]:
        data, updates, output = self.data.numpy().ravel(), self.updates.numpy().ravel(), self.outputs[0]
        if not updates.size:
            return [Answer.whole(output, data)]
        targets, inner = self._slice_offsets(), self.addressing.inner
        if inner > 1:
            if self.reduction == "none" and np.diff(np.sort(targets)).all():
                # No slice is written twice, so they can move whole and in any order.
                slices = copied(data).reshape(-1, inner)
                slices[targets] = updates.reshape(-1, inner)
                return [Answer.whole(output, slices)]
            targets = (targets[:, None] * inner + np.arange(inner)).ravel()
        if self.reduction == "none":
            return [scattered(self.node, output, copied(data), targets, updates)]
        return [self._reduced(Totals(self.node, Scattered(data, targets, updates)))]

    def _slice_offsets(self) -> Array:
        """Which slice of the data each slice of the updates goes to."""
        addressing, indices = self.addressing, self.indices.numpy()

        def write(chunk: Chunk, part: Array) -> None:
            store(part, addressing.offsets(indices, chunk))

        return filled(addressing.grid, np.dtype(np.int64), write).ravel()

    def _reduced(self, totals: Totals) -> Answer:
        (output,) = self.outputs
        if self.reduction in ("max", "min"):
            return totals.extreme(output, largest=self.reduction == "max")
        if self.reduction == "mean":
            if not is_float(output.dtype):
                return totals.floored_mean(output)
            mean, size = totals.mean()
            return mean.answer(output, size)
        return totals.total(output, np.add if self.reduction == "add" else np.multiply)

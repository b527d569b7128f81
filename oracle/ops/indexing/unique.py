"""Unique."""

from functools import cached_property

import numpy as np

from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import DataShapedOperator
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.indexing.slices import Slices
from opverify.oracle.ops.reductions.folds.ranking import as_compared, comparable, has_nan
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor, TensorType

DISTINCT_NANS = Reading("distinct_nans", "to Unique a NaN differs from every other NaN")
_INDEX_OUTPUTS = ("indices", "inverse_indices", "counts")


def _ranks_of_rows(rows: Array) -> Array:
    """Numbers that are equal where the rows are, and that order as the rows do from their first element on."""
    ranks = np.unique(rows, return_inverse=True)[1].reshape(rows.shape)
    # Big-endian numbers compare as their bytes do, so a whole row can be one string of bytes.
    words = np.ascontiguousarray(ranks, ">u4")
    return np.unique(words.view(f"V{words.shape[1] * words.itemsize}").ravel(), return_inverse=True)[1]


class Unique(DataShapedOperator, ops=["Unique"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.slices, self.is_sorted = Slices.of(node), node.flag("sorted")
        self.output_names = node.wanted_outputs()

    def _shapes(self, distinct: int) -> list[Shape]:
        shapes = {"Y": self.slices.shape_of(distinct), "inverse_indices": (self.slices.count,)}
        return [shapes.get(name, (distinct,)) for name in self.output_names]

    @property
    def largest_outputs(self) -> list[TensorType]:
        pairs = zip(self.output_names, self._shapes(self.slices.count), strict=True)
        return [self.node.output(self.slices.x.dtype if name == "Y" else "int64", shape) for name, shape in pairs]

    def shapes_from_data(self) -> list[Shape]:
        return self._shapes(self._groups["indices"].size)

    def compared(self) -> Array:
        return comparable(as_compared(self.node, self.slices.x.numpy()))

    def _keys(self) -> Array:
        """One for each slice, which compares as the slice does. NaN equals NaN, and comes last."""
        outer, count, inner = self.slices.stretch
        if not self.slices.x.size:
            return np.zeros(count, bool)
        rows = self.compared().reshape(outer, count, inner).swapaxes(0, 1).reshape(count, -1)
        keys = rows.ravel() if outer * inner == 1 else _ranks_of_rows(rows)
        if has_nan(rows) and self.node.reads(DISTINCT_NANS):
            own_numbers = np.where(np.isnan(rows).any(1), np.arange(count), 0)
            return _ranks_of_rows(np.stack([keys, own_numbers], 1))
        return keys

    def grouped(self, keys: Array) -> tuple[Array, Array, Array]:
        """The _INDEX_OUTPUTS, in ascending order."""
        return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]

    @cached_property
    def _groups(self) -> dict[str, Array]:
        firsts, inverse, counts = self.grouped(self._keys())
        if not self.is_sorted:
            order = np.argsort(firsts)
            firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
        return dict(zip(_INDEX_OUTPUTS, (firsts, inverse, counts), strict=True))

    def answers(self) -> list[Answer]:
        groups = self._groups
        return [
            self.slices.taken(output, groups["indices"]) if name == "Y" else Answer.whole(output, groups[name])
            for name, output in zip(self.output_names, self.outputs, strict=True)
        ]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(1, 5)
        axis = None if generator.flag("flattened") else generator.axis(rank)
        x = generator.tensor(generator.dtype(), generator.shape(rank))
        if x.size and not generator.flag("as_drawn", one_in=4):
            x = Tensor.from_numpy(_with_repeats(generator, x.numpy(), axis))
        outputs = ["Y", *(name for name in _INDEX_OUTPUTS if not generator.flag(one_in=4))]
        return generator.case([x], outputs=outputs, axis=axis, sorted=generator.pick([1, 0], "sorted"))


def _with_repeats(generator: CaseGenerator, x: Array, axis: int | None) -> Array:
    """Repeats some slices. A few then differ from their copies in the last element alone."""
    slices = x.ravel() if axis is None else np.moveaxis(x, axis, 0)
    random, count = generator.random(), len(slices)
    repeated = slices[random.integers(0, count // generator.pick([2, 1, 4]) + 1, count) % count]
    changed: tuple[slice | int, ...] = (slice(None, None, 5), *[-1] * (slices.ndim - 1))
    repeated[changed] = slices[changed]
    return repeated.reshape(x.shape) if axis is None else np.ascontiguousarray(np.moveaxis(repeated, 0, axis))

"""Unique."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.compute.arrays import same_values
from opverify.oracle.compute.chunks import Chunk, each_chunk, runs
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


def _distinct(keys: Array) -> Array:
    """In ascending order, with one NaN at most."""
    ordered = np.sort(keys, axis=None)
    is_first = np.ones(ordered.size, bool)
    for cut in runs(max(ordered.size - 1, 0), 1):
        is_first[1:][cut] = ~same_values(ordered[1:][cut], ordered[cut])
    return ordered if is_first.all() else np.asarray(ordered[is_first])


def _ranks_by_chunk(keys: Array, distinct: Array) -> Iterator[tuple[Chunk, Array]]:
    """Where each of the flat `keys` is among the `distinct` ones. `np.unique` would hold five int64 for each."""

    def find(chunk: Chunk) -> tuple[Chunk, Array]:
        # Searching in order keeps to the cache.
        order = np.argsort(keys[chunk])
        ranks = np.empty(order.size, np.min_scalar_type(distinct.size))
        ranks[order] = np.searchsorted(distinct, keys[chunk][order])
        return chunk, ranks

    return each_chunk(keys.shape, find)


def _ranks(keys: Array) -> Array:
    distinct = _distinct(keys)
    ranks = np.empty(keys.size, np.min_scalar_type(distinct.size))
    for chunk, part in _ranks_by_chunk(keys, distinct):
        ranks[chunk] = part
    return ranks


def _ranks_of_rows(rows: Array) -> Array:
    """Numbers that are equal where the rows are, and that order as the rows do from their first element on."""
    # Big-endian numbers compare as their bytes do, so a whole row can be one string of bytes.
    words = _ranks(rows.ravel()).reshape(rows.shape)
    words = words.byteswap(inplace=True) if np.little_endian else words
    return _ranks(words.view(f"S{rows.shape[-1] * words.itemsize}").ravel())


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

    def grouped(self, keys: Array) -> dict[str, Array]:
        """`indices`, and `inverse_indices` and `counts` if they are wanted: in ascending order and a narrow dtype."""
        distinct, narrow = _distinct(keys), np.min_scalar_type(keys.size)
        sizes = {"inverse_indices": keys.size, "counts": distinct.size}
        groups = {name: np.zeros(size, narrow) for name, size in sizes.items() if name in self.output_names}
        groups["indices"] = np.full(distinct.size, keys.size, narrow)
        for (cut,), ranks in _ranks_by_chunk(keys, distinct):
            np.minimum.at(groups["indices"], ranks, np.arange(cut.start, cut.stop, dtype=narrow))
            if "counts" in groups:
                np.add.at(groups["counts"], ranks, narrow.type(1))
            if "inverse_indices" in groups:
                groups["inverse_indices"][cut] = ranks
        return groups

    @cached_property
    def _groups(self) -> dict[str, Array]:
        groups = self.grouped(self._keys())
        if not self.is_sorted:
            places = _ranks(groups["indices"])
            for name, each in groups.items():
                if name == "inverse_indices":
                    for cut in runs(each.size, 1):
                        each[cut] = places[each[cut]]
                else:
                    each[places] = each.copy()
        return groups

    def answers(self) -> list[Answer]:
        groups = self._groups

        def write(name: str, chunk: Chunk, part: Array) -> None:
            part[...] = groups[name][chunk]

        return [
            self.slices.taken(output, groups["indices"])
            if name == "Y"
            else Answer.written(output, partial(write, name))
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

"""TopK."""

from collections.abc import Sequence

import numpy as np

from opverify.oracle.compute.chunks import Chunk, each_chunk, run_all
from opverify.oracle.compute.shapes import with_axis
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.reductions.folds.ranking import comparable
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType

ANY_ORDER = Reading("any_order", "TopK with sorted=0 gives its elements in any order")
_K_INPUT_SINCE = 10
_ORDER_ATTRIBUTES_SINCE = 11


class TopK(Operator, ops=["TopK"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("X")
        shape = list(self.x.shape)
        (self.axis,) = node.axes("axis", [node.attributes["axis"]], len(shape))
        field = "k" if "k" in node.attributes else "K"
        self.k: int = node.attributes["k"] if field == "k" else int(np.asarray(node.scalar("K")))
        if not 0 <= self.k <= shape[self.axis]:
            node.refuse(field, f"{self.k} is outside 0 to {shape[self.axis]}, the length of axis {self.axis}")
        self.largest, self.is_sorted = True, True
        if node.version >= _ORDER_ATTRIBUTES_SINCE:
            self.largest, self.is_sorted = node.flag("largest"), node.flag("sorted")
        shape[self.axis] = self.k
        self.outputs = [node.output(self.x.dtype, shape), node.output("int64", shape)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank = generator.opset(), generator.rank(1)
        axis = generator.axis(rank, negative=version >= NEGATIVE_AXES_SINCE)
        shape = generator.shape(rank, filled=[axis % rank])
        x = generator.tensor(generator.dtype(), shape)
        k = generator.integer(1, min(shape[axis], generator.pick([3, 50, 5000])))
        if version < _K_INPUT_SINCE:
            return generator.case([x], axis=axis, k=k)
        largest, is_sorted = generator.pick([1, 0], "largest"), generator.pick([1, 1, 1, 0], "sorted")
        return generator.case([x, int64s([k])], axis=axis, largest=largest, sorted=is_sorted)

    def answers(self) -> list[Answer]:
        x, axis = self.x.numpy(), self.axis
        rows = np.moveaxis(x, axis, -1)
        order = np.empty((*rows.shape[:-1], self.k), np.int64)

        def rank(chunk: Chunk) -> None:
            order[chunk[:-1]] = _best_first(comparable(rows[chunk]), self.k, self.largest)

        if self.k:
            run_all(each_chunk(rows.shape, rank, uncut=[x.ndim - 1]))
        indices = np.moveaxis(order, -1, axis)
        results = zip(self.outputs, (np.take_along_axis(x, indices, axis), indices), strict=True)
        answer = self._in_any_order if not self.is_sorted and self.node.reads(ANY_ORDER) else Answer.whole
        return [answer(output, values) for output, values in results]

    def inconsistency(self, outputs: Sequence[Array]) -> str | None:
        if self.is_sorted or ANY_ORDER not in self.node.readings:
            return None
        values, indices = outputs
        named = np.take_along_axis(self.x.numpy(), indices.clip(0, max(self.x.shape[self.axis] - 1, 0)), self.axis)
        pairs_up = np.array_equal(comparable(named), comparable(values), equal_nan=values.dtype.kind not in "iu")
        return None if pairs_up else "the values are not those that the indices name"

    def _in_any_order(self, output: TensorType, values: Array) -> Answer:
        axis = self.axis

        def sorted_rows(part: Array) -> Array:
            return np.sort(np.moveaxis(comparable(part), axis, -1))

        def block(chunk: Chunk, bounded: bool) -> Block:
            right = sorted_rows(values[with_axis(chunk, axis, slice(None))])

            def is_drawn_from_right(actual: Array) -> Array:
                """No value may occur more often than in the right row. This also holds for a part of a row."""
                rows = sorted_rows(actual)
                accepted = np.zeros(rows.shape, bool)
                for at in np.ndindex(rows.shape[:-1]):
                    accepted[at] = (_occurrences(rows[at], rows[at]) <= _occurrences(rows[at], right[at])).all()
                return np.moveaxis(accepted, -1, axis)

            return Block(values[chunk], also_right=is_drawn_from_right)

        return Answer(output, block, uncut=(axis,))


def _best_first(keys: Array, k: int, largest: bool) -> Array:
    """The positions of the best `k` along the last axis. NaN is above every number, and ties keep their order."""
    length = keys.shape[-1]
    place = length - k if largest else k - 1
    kth_best = np.partition(keys, place)[..., place, None]
    # Only what is no worse than the k-th best needs sorting. Rows with fewer of those fill up with others.
    is_worse = keys < kth_best if largest else keys > kth_best
    kept = np.argsort(is_worse, kind="stable")[..., : length - is_worse.sum(-1).min()]
    # A stable sort of the reversed axis, read backwards, keeps ties in order.
    direction = slice(None, None, -1 if largest else 1)
    kept = kept[..., direction]
    order = np.argsort(np.take_along_axis(keys, kept, -1), kind="stable")[..., direction][..., :k]
    return np.take_along_axis(kept, order, -1)


def _occurrences(values: Array, ordered: Array) -> Array:
    return np.asarray(ordered.searchsorted(values, "right") - ordered.searchsorted(values, "left"))

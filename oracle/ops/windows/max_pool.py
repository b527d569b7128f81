"""MaxPool."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.arrays import same_values
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import FLUSH_SUBNORMALS, NAN_IGNORED, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.reductions.folds.ranking import comparable
from opverify.oracle.ops.windows.pool import Pool
from opverify.types.dtypes import Array, integer_range, is_float

ANY_MAXIMUM = Reading("any_maximum", "Indices may name any of a window's equal maxima, not only the first")
_INDICES_SINCE = 8


class MaxPool(Pool, ops=["MaxPool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._column_major = node.flag("storage_order")
        if node.output_count == 2 and node.version >= _INDICES_SINCE:
            self.outputs.append(node.output("int64", self.outputs[0].shape))
        self._lowest = -np.inf if is_float(self.x.dtype) else integer_range(self.x.dtype)[0]

    @property
    def index_strides(self) -> list[int]:
        """What a step along each spatial axis adds to an index."""
        lengths = self.x.shape[2:]
        return [math.prod(lengths[:n] if self._column_major else lengths[n + 1 :]) for n in range(len(lengths))]

    @classmethod
    def draw_options(cls, generator: CaseGenerator) -> dict[str, Any]:
        if generator.has("storage_order") and generator.flag("indices", one_in=3):
            return {"outputs": 2, "storage_order": int(generator.flag("storage_order", one_in=3))}
        return {}

    def answers(self) -> list[Answer]:
        whole = self.x.numpy()
        answers = [Answer(self.outputs[0], lambda chunk, _: self._values(whole, chunk))]
        if len(self.outputs) == 2:
            answers.append(Answer(self.outputs[1], lambda chunk, _: self._indices(whole, chunk)))
        return [self.with_open_windows(answer) for answer in answers]

    def _read(self, whole: Array, chunk: Chunk) -> Array:
        return comparable(whole[self.reach(chunk)])

    def _values(self, whole: Array, chunk: Chunk) -> Block:
        x = self._read(whole, chunk)
        values = self.fold(chunk, x, np.maximum, self._lowest)
        has_nan = np.isnan(values)
        if not (has_nan.any() and self.node.reads(NAN_IGNORED)):
            return Block(values)
        return Block(self.fold(chunk, x, np.fmax, self._lowest), also_right=lambda actual: np.isnan(actual) & has_nan)

    def _indices(self, whole: Array, chunk: Chunk) -> Block:
        """The index of each window's first NaN, or else of its first maximum. It is -1 if all is padding."""
        x, reach, plane = self._read(whole, chunk), self.reach(chunk), math.prod(self.x.shape[2:])
        skips_nan = bool(np.isnan(x).any()) and self.node.reads(NAN_IGNORED)
        x = np.where(np.isnan(x), self._lowest, x) if skips_nan else x
        strides = [self.x.shape[1] * plane, plane, *self.index_strides]
        offsets = [np.arange(cut.start, cut.stop) * stride for cut, stride in zip(reach, strides, strict=True)]
        at = reduce(np.add.outer, offsets)
        for shape, taps in self.passes(chunk):
            best, best_at = np.full(shape, self._lowest, x.dtype), np.full(shape, -1)
            for target, source in taps:
                new, old = x[source], best[target]
                wins = (best_at[target] < 0) | (new > old) | (np.isnan(new) & ~np.isnan(old))
                np.copyto(old, new, where=wins)
                np.copyto(best_at[target], at[source], where=wins)
            x, at = best, best_at
        return Block(at, also_right=self._other_indices(whole, chunk, x, skips_nan))

    def _other_indices(
        self, whole: Array, chunk: Chunk, maxima: Array, skips_nan: bool
    ) -> Callable[[Array], Array] | None:
        """Accepts an index within its own window, if a reading lets the element there count as a maximum."""
        any_maximum = self.node.reads(ANY_MAXIMUM)
        tiny = Precision.of(self.node, self.x.dtype).flushed_below if FLUSH_SUBNORMALS in self.node.readings else 0
        if not (whole.size and (any_maximum or skips_nan or tiny)):
            return None

        def accepts(actual: Array) -> Array:
            lengths, own = whole.shape[2:], np.ix_(*(np.arange(part.start, part.stop) for part in chunk))
            plane, rest = np.divmod(actual, math.prod(lengths))
            inside = plane == own[0] * whole.shape[1] + own[1]
            positions = [rest // stride % length for stride, length in zip(self.index_strides, lengths, strict=True)]
            for each, position, window in zip(self.slides, positions, own[2:], strict=True):
                tap, remainder = np.divmod(position + each.before - window * each.stride, each.dilation)
                inside &= (remainder == 0) & (tap >= 0) & (tap < each.kernel)
            named = whole[*own[:2], *positions].astype(np.float64)
            ties = same_values(named, maxima)
            flushed = (np.abs(named) < tiny) & (np.abs(maxima) < tiny)
            return np.asarray(inside & ((ties & any_maximum) | (np.isnan(named) & skips_nan) | flushed))

        return accepts

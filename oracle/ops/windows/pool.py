"""MaxPool, AveragePool and LpPool. All three work one axis at a time, from the last."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import Sums, norm_from, replayed, summed
from opverify.oracle.compute.arrays import same_values
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import FLUSH_SUBNORMALS, NAN_IGNORED, NON_FINITE_SPREADS, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins, sum_twins
from opverify.oracle.ops.reductions.folds.ranking import comparable
from opverify.oracle.ops.reductions.folds.totals import averaged
from opverify.oracle.ops.windows.coverage import cropped, window_offsets
from opverify.oracle.ops.windows.geometry import KEEPS_LAST_WINDOW, per_axis, sliding, spatial_lengths
from opverify.oracle.ops.windows.window_cases import draw_window
from opverify.types.case import Case
from opverify.types.dtypes import Array, integer_range, is_float

ANY_MAXIMUM = Reading("any_maximum", "Indices may name any of a window's equal maxima, not only the first")
_INDICES_SINCE = 8
Taps = list[tuple[Chunk, Chunk]]
"""For each tap along one axis: the part of the result that it adds to, and the part of the input that it reads."""


class Pool(Operator):
    since = 7

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("X")
        lengths = spatial_lengths(node, self.x)
        self.slides = sliding(node, lengths, per_axis(node, "kernel_shape", len(lengths), 1))
        self.outputs = [node.output(self.x.dtype, [*self.x.shape[:2], *(each.count for each in self.slides)])]
        self.terms = math.prod(each.kernel for each in self.slides)
        self.work = self.outputs[0].size * self.terms

    def reach(self, chunk: Chunk) -> Chunk:
        """The part of the input that the chunk reads."""
        return (*chunk[:2], *(cropped(each, windows)[1] for each, windows in zip(self.slides, chunk[2:], strict=True)))

    def passes(self, chunk: Chunk) -> Iterator[tuple[list[int], Taps]]:
        """For each spatial axis, from the last: the shape once that axis is pooled, and its taps."""
        reach = self.reach(chunk)
        shape = list(chunk_shape(reach))
        for axis in range(len(chunk) - 1, 1, -1):
            shape[axis] = chunk[axis].stop - chunk[axis].start
            outer, origin = (slice(None),) * axis, reach[axis].start
            taps: Taps = []
            for _, windows, positions in self.slides[axis - 2].taps(chunk[axis]):
                within_reach = slice(positions.start - origin, positions.stop - origin, positions.step)
                taps.append(((*outer, windows), (*outer, within_reach)))
            yield shape, taps

    def with_open_windows(self, answer: Answer) -> Answer:
        """Accepts anything in a last window that starts past the input, since ONNX does not say what it holds."""
        if KEEPS_LAST_WINDOW not in self.node.readings:
            return answer

        def block(chunk: Chunk, bounded: bool) -> Block:
            is_open = np.zeros((), bool)
            for each, part in zip(self.slides, chunk[2:], strict=True):
                starts = np.arange(part.start, part.stop) * each.stride - each.before
                is_open = np.logical_or.outer(is_open, starts >= each.length)
            return answer.block(chunk, bounded).also_accepting(lambda actual: np.broadcast_to(is_open, actual.shape))

        return replace(answer, block=block)

    def fold(self, chunk: Chunk, x: Array, combine: np.ufunc, initial: float) -> Array:
        """Reduces each window of `x`, which is the input within `reach`."""
        for shape, taps in self.passes(chunk):
            x = fold_taps(x, shape, taps, combine, initial)
        return x

    def precision(self) -> Precision:
        return Precision.of(self.node, self.x.dtype).breaking_down_under(NON_FINITE_SPREADS)

    def losses(self, chunk: Chunk, precision: Precision, term: Callable[[Array, Array], Array]) -> Losses:
        """What adding up each window of the chunk loses. `term` gets the elements and the windows' flat positions."""
        planes, shape = self.x.numpy().reshape(*self.x.shape[:2], -1), chunk_shape(chunk)

        def listing(positions: Array) -> Array:
            indices = [index + cut.start for index, cut in zip(np.unravel_index(positions, shape), chunk, strict=True)]
            offsets, inside = window_offsets(self.slides, indices[2:])
            return term(np.where(inside, planes[*indices[:2], offsets].astype(np.float64), 0), positions)

        return replayed(precision, listing, np.full(shape, self.terms), may_be_scaled=True)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(3, 6)
        shape = generator.shape(rank, filled=range(1, rank))
        window = draw_window(generator, shape[2:])
        if generator.size != "large" and generator.flag("whole_plane", one_in=3 if generator.size == "model" else 12):
            window = {"kernel_shape": list(shape[2:])}
        if generator.has("ceil_mode") and generator.flag("ceil_mode", one_in=3):
            window["ceil_mode"] = 1
        return generator.case([generator.tensor(generator.dtype(), shape)], **window, **cls.draw_options(generator))

    @classmethod
    def draw_options(cls, generator: CaseGenerator) -> dict[str, Any]:
        return {}


def fold_taps(x: Array, shape: list[int], taps: Taps, combine: np.ufunc, initial: float) -> Array:
    result = np.full(shape, initial, x.dtype)
    for target, source in taps:
        combine(result[target], x[source], out=result[target])
    return result


class AveragePool(Pool, ops=["AveragePool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.counts_padding = node.flag("count_include_pad")

    @classmethod
    def draw_options(cls, generator: CaseGenerator) -> dict[str, Any]:
        return {"count_include_pad": int(generator.flag("count_include_pad"))}

    def twins(self) -> Twins | None:
        # The allowed error is set for whole windows, which a ragged one at an edge could exceed.
        is_whole = self.counts_padding or not any(each.before or each.after for each in self.slides)
        spatial = range(2, len(self.x.shape))
        return sum_twins(self.node, spatial, is_mean=True, window=self.terms) if is_whole else None

    def answers(self) -> list[Answer]:
        whole, precision = self.x.numpy(), self.precision()
        # A term may be divided before it is added, and rounded as it is read.
        roundings = 2 if precision.narrows(self.x.dtype) else 1

        def block(chunk: Chunk, bounded: bool) -> Block:
            x = whole[self.reach(chunk)].astype(np.float64)
            sizes = (each.sizes(part, self.counts_padding) for each, part in zip(self.slides, chunk[2:], strict=True))
            counts, totals = reduce(np.multiply.outer, sizes), self.fold(chunk, x, np.add, 0)
            if not bounded:
                return Block(totals / counts)
            magnitudes = (lambda: self.fold(chunk, np.abs(x), np.add, 0)) if self.x.dtype == "float64" else None
            norm = norm_from(self.fold(chunk, x * x, np.add, 0), magnitudes)
            sums = Sums(totals, norm, self.terms, lambda: self.losses(chunk, precision, lambda x, _: x), roundings)
            mean = averaged(summed(precision, sums), counts).off_by(lambda: precision.flushed_below)
            if not np.isfinite(x).all():
                mean = mean.overflowing_at(lambda: np.isinf(norm), NON_FINITE_SPREADS)
            return mean.block(self.x.dtype, size=finite_or_zero(norm / counts))

        return [self.with_open_windows(Answer(self.outputs[0], block))]


class LpPool(Pool, ops=["LpPool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.p: int = node.attributes["p"]
        if self.p < 1:
            node.refuse("p", f"must be 1 or more, not {self.p}")

    @classmethod
    def draw_options(cls, generator: CaseGenerator) -> dict[str, Any]:
        return {"p": generator.pick([2, 2, 1, 3, 4], "p")}

    def _norms(self, chunk: Chunk, x: Array) -> Array:
        """A norm of norms is the norm of all. Each is scaled by its largest element, so that no power overflows."""
        for shape, taps in self.passes(chunk):
            largest, sums = fold_taps(x, shape, taps, np.maximum, 0), np.zeros(shape)
            for target, source in taps:
                sums[target] += (x[source] / largest[target]) ** self.p
            x = np.where((largest > 0) & (largest < np.inf), largest * sums ** (1 / self.p), largest)
        return x

    def answers(self) -> list[Answer]:
        whole, precision, p = self.x.numpy(), self.precision(), self.p

        def block(chunk: Chunk, bounded: bool) -> Block:
            norms = self._norms(chunk, np.abs(whole[self.reach(chunk)].astype(np.float64)))
            if not bounded:
                return Block(norms)

            def losses() -> Losses:
                return self.losses(chunk, precision, lambda x, positions: (np.abs(x) / norms.flat[positions]) ** p)

            ones = np.ones(norms.shape if self.node.second_look else ())
            result = functions.p_norm(norms, p, self.terms, summed(precision, Sums(ones, ones, self.terms, losses)))
            return result.overflowing_at(lambda: np.isinf(norms), NON_FINITE_SPREADS).block(self.x.dtype)

        return [self.with_open_windows(Answer(self.outputs[0], block))]


class MaxPool(Pool, ops=["MaxPool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._column_major = node.flag("storage_order")
        if node.case.output_count == 2 and node.version >= _INDICES_SINCE:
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

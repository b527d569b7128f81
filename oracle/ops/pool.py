"""MaxPool, AveragePool and LpPool. All three work one axis at a time, from the last."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from opverify.case import Case
from opverify.dtypes import Array, integer_range, is_float
from oracle.answer import Answer, Block
from oracle.boxes import Box
from oracle.dice import Dice
from oracle.node import Node
from oracle.operator import Operator
from oracle.precision import Precision
from oracle.readings import FLUSH_SUBNORMALS, NAN_IGNORED, NON_FINITE_SPREADS, Reading
from oracle.windows import Slide, draw_window, per_axis, sliding, spatial_lengths

ANY_MAXIMUM = Reading("any_maximum", "Indices may name any of a window's equal maxima, not only the first")
_Taps = list[tuple[Box, Box]]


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

    def reach(self, box: Box) -> Box:
        """The part of the input that the box reads."""

        def part(each: Slide, windows: slice) -> slice:
            last = (windows.stop - 1) * each.stride + (each.kernel - 1) * each.dilation - each.before
            return slice(*(min(max(n, 0), each.length) for n in (windows.start * each.stride - each.before, last + 1)))

        return (*box[:2], *map(part, self.slides, box[2:]))

    def passes(self, box: Box) -> Iterator[tuple[list[int], _Taps]]:
        """For each axis the shape that it leaves, and for each tap where it lands and where it comes from."""
        reach = self.reach(box)
        shape = [part.stop - part.start for part in reach]
        for axis in range(len(box) - 1, 1, -1):
            shape[axis], outer, start = box[axis].stop - box[axis].start, (slice(None),) * axis, reach[axis].start
            taps = self.slides[axis - 2].taps(box[axis])
            yield (
                shape,
                [((*outer, to), (*outer, slice(at.start - start, at.stop - start, at.step))) for _, to, at in taps],
            )

    def fold(self, box: Box, x: Array, combine: np.ufunc, initial: float) -> Array:
        """Reduces each window of `x`, which is the input within `reach`."""
        for shape, taps in self.passes(box):
            x = _folded(x, shape, taps, combine, initial)
        return x

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        rank = dice.rank(3, 6)
        shape = dice.shape(rank, filled=range(1, rank))
        window = draw_window(dice, shape[2:])
        if dice.size != "large" and dice.flag("whole_plane", one_in=3 if dice.size == "model" else 12):
            window = {"kernel_shape": list(shape[2:])}
        if dice.has("ceil_mode") and dice.flag("ceil_mode", one_in=3):
            window["ceil_mode"] = 1
        return dice.case([dice.tensor(dice.dtype(), shape)], **window, **cls.draw_options(dice))

    @classmethod
    def draw_options(cls, dice: Dice) -> dict[str, Any]:
        return {}


def _folded(x: Array, shape: list[int], taps: _Taps, combine: np.ufunc, initial: float) -> Array:
    result = np.full(shape, initial, x.dtype)
    for target, source in taps:
        combine(result[target], x[source], out=result[target])
    return result


def _allow_overflow(node: Node, block: Block, exposed: Array) -> Block:
    if exposed.any() and node.reads(NON_FINITE_SPREADS):
        block.also_right = lambda actual: exposed & ~np.isfinite(actual)
    return block


class AveragePool(Pool, ops=["AveragePool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.counts_padding = node.flag("count_include_pad")

    @classmethod
    def draw_options(cls, dice: Dice) -> dict[str, Any]:
        return {"count_include_pad": int(dice.flag("count_include_pad"))}

    def answers(self) -> list[Answer]:
        whole, precision = self.x.numpy(), Precision.of(self.node, self.x.dtype)

        def block(box: Box, bounded: bool) -> Block:
            x = whole[self.reach(box)].astype(np.float64)
            sizes = (each.sizes(part, self.counts_padding) for each, part in zip(self.slides, box[2:], strict=True))
            counts = reduce(np.multiply.outer, sizes)
            values = self.fold(box, x, np.add, 0) / counts
            if not bounded:
                return Block(values)
            magnitudes = self.fold(box, np.abs(x), np.add, 0)
            # WGSL's division is good to 2.5 ulp, and it may be a product with the reciprocal.
            share = precision.sum_error(self.terms) + 6 * precision.roundoff
            bound = magnitudes / counts * share + (self.terms + 1) * precision.underflow + precision.flushed_below
            return _allow_overflow(self.node, Block(values, bound), magnitudes * (1 + share) >= precision.largest)

        return [Answer(self.outputs[0], block)]


class LpPool(Pool, ops=["LpPool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.p: int = node.attributes["p"]
        if self.p < 1:
            node.refuse("p", f"must be 1 or more, not {self.p}")

    @classmethod
    def draw_options(cls, dice: Dice) -> dict[str, Any]:
        return {"p": dice.pick([2, 2, 1, 3, 4], "p")}

    def _norms(self, box: Box, x: Array) -> Array:
        """A norm of norms is the norm of all. Each is scaled by its largest element, so that no power overflows."""
        for shape, taps in self.passes(box):
            largest, sums = _folded(x, shape, taps, np.maximum, 0), np.zeros(shape)
            for target, source in taps:
                sums[target] += (x[source] / largest[target]) ** self.p
            x = np.where((largest > 0) & (largest < np.inf), largest * sums ** (1 / self.p), largest)
        return x

    def answers(self) -> list[Answer]:
        whole, precision, p = self.x.numpy(), Precision.of(self.node, self.x.dtype), self.p

        def block(box: Box, bounded: bool) -> Block:
            values = self._norms(box, np.abs(whole[self.reach(box)].astype(np.float64)))
            if not bounded:
                return Block(values)
            # WGSL's pow is exp2(p * log2(x)), whose error grows with the exponent; it is used twice.
            exponents = np.abs(np.log2(np.where(values > 0, values, 1))) + math.log2(self.terms) / p
            share = precision.sum_error(self.terms) / p + (24 + 20 * exponents) * precision.roundoff
            # Powers that underflow take this norm away at most.
            lost = (self.terms * precision.underflow) ** (1 / p) + self.terms ** (1 / p) * precision.flushed_below
            bound = values * share + lost * np.minimum(lost / values, 1) ** (p - 1)
            return _allow_overflow(
                self.node, Block(values, bound), values * (1 + share) >= precision.largest ** (1 / p)
            )

        return [Answer(self.outputs[0], block)]


class MaxPool(Pool, ops=["MaxPool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._column_major = node.flag("storage_order")
        if node.case.output_count == 2 and node.version >= 8:
            self.outputs.append(node.output("int64", self.outputs[0].shape))
        self._lowest = -np.inf if is_float(self.x.dtype) else integer_range(self.x.dtype)[0]

    @property
    def index_strides(self) -> list[int]:
        """What a step along each spatial axis adds to an index."""
        lengths = self.x.shape[2:]
        return [math.prod(lengths[:n] if self._column_major else lengths[n + 1 :]) for n in range(len(lengths))]

    @classmethod
    def draw_options(cls, dice: Dice) -> dict[str, Any]:
        if dice.has("storage_order") and dice.flag("indices", one_in=3):
            return {"outputs": 2, "storage_order": int(dice.flag("storage_order", one_in=3))}
        return {}

    def answers(self) -> list[Answer]:
        whole = self.x.numpy()
        blocks = (lambda box, _: self._values(whole, box), lambda box, _: self._indices(whole, box))
        return [Answer(output, block) for output, block in zip(self.outputs, blocks, strict=False)]

    def _read(self, whole: Array, box: Box) -> Array:
        x = whole[self.reach(box)]
        return x.astype(np.float32) if x.itemsize == 2 else x

    def _values(self, whole: Array, box: Box) -> Block:
        x = self._read(whole, box)
        values = self.fold(box, x, np.maximum, self._lowest)
        if not ((has_nan := np.isnan(values)).any() and self.node.reads(NAN_IGNORED)):
            return Block(values)
        return Block(self.fold(box, x, np.fmax, self._lowest), also_right=lambda actual: np.isnan(actual) & has_nan)

    def _indices(self, whole: Array, box: Box) -> Block:
        """Of the first NaN, else of the first maximum; -1 for a window that holds only padding."""
        x, reach, plane = self._read(whole, box), self.reach(box), math.prod(self.x.shape[2:])
        skips_nan = bool(np.isnan(x).any()) and self.node.reads(NAN_IGNORED)
        x = np.where(np.isnan(x), self._lowest, x) if skips_nan else x
        strides = [self.x.shape[1] * plane, plane, *self.index_strides]
        at = reduce(np.add.outer, (np.arange(r.start, r.stop) * n for r, n in zip(reach, strides, strict=True)))
        for shape, taps in self.passes(box):
            best, best_at = np.full(shape, self._lowest, x.dtype), np.full(shape, -1)
            for target, source in taps:
                new, old = x[source], best[target]
                wins = (best_at[target] < 0) | (new > old) | (np.isnan(new) & ~np.isnan(old))
                np.copyto(old, new, where=wins)
                np.copyto(best_at[target], at[source], where=wins)
            x, at = best, best_at
        return Block(at, also_right=self._other_indices(whole, box, x, skips_nan))

    def _other_indices(self, whole: Array, box: Box, maxima: Array, skips_nan: bool) -> Callable[[Array], Array] | None:
        any_maximum = self.node.reads(ANY_MAXIMUM)
        tiny = Precision.of(self.node, self.x.dtype).flushed_below if FLUSH_SUBNORMALS in self.node.readings else 0
        if not (whole.size and (any_maximum or skips_nan or tiny)):
            return None

        def accepts(actual: Array) -> Array:
            lengths, own = whole.shape[2:], np.ix_(*(np.arange(part.start, part.stop) for part in box))
            plane, rest = np.divmod(actual, math.prod(lengths))
            inside = plane == own[0] * whole.shape[1] + own[1]
            positions = [rest // stride % length for stride, length in zip(self.index_strides, lengths, strict=True)]
            for each, position, window in zip(self.slides, positions, own[2:], strict=True):
                tap, miss = np.divmod(position + each.before - window * each.stride, each.dilation)
                inside &= (miss == 0) & (tap >= 0) & (tap < each.kernel)
            named = whole[*own[:2], *positions].astype(np.float64)
            ties = (named == maxima) | (np.isnan(named) & np.isnan(maxima))
            flushed = (np.abs(named) < tiny) & (np.abs(maxima) < tiny)
            return np.asarray(inside & ((ties & any_maximum) | (np.isnan(named) & skips_nan) | flushed))

        return accepts

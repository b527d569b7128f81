"""What the pools share. They work one axis at a time, from the last."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import replayed
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.windows.coverage import cropped, window_offsets
from opverify.oracle.ops.windows.geometry import KEEPS_LAST_WINDOW, per_axis, sliding, spatial_lengths
from opverify.oracle.ops.windows.window_cases import draw_window
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape

_TAPS_PER_WINDOW = 16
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

    def _fold_window(self, x: Array, window: Shape, origins: list[int], combine: np.ufunc, initial: float) -> Array:
        reads = zip((each.positions(at) for each, at in zip(self.slides, window, strict=True)), origins, strict=True)
        cuts = [slice(at[0] - origin, at[-1] - origin + 1, at.step) if at else slice(0) for at, origin in reads]
        return np.asarray(combine.reduce(x[:, :, *cuts], tuple(range(2, x.ndim)), x.dtype, initial=initial))

    def fold(self, chunk: Chunk, x: Array, combine: np.ufunc, initial: float) -> Array:
        """Reduces each window of `x`, which is the input within `reach`."""
        windows = itertools.product(*(range(part.start, part.stop) for part in chunk[2:]))
        if math.prod(chunk_shape(chunk[2:])) * _TAPS_PER_WINDOW <= max(each.kernel for each in self.slides):
            # A few long windows, as in a pool over a whole sequence, are quicker one by one than tap by tap.
            origins = [part.start for part in self.reach(chunk)[2:]]
            folded = [self._fold_window(x, window, origins, combine, initial) for window in windows]
            return np.stack(folded, -1).reshape(chunk_shape(chunk))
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

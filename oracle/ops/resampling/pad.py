"""Pad, in its attribute form (before opset 11) and its input form."""

from functools import partial

import numpy as np

from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops.resampling.remap import OUTSIDE, Remap, Sources
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array, round_floats

WRAPS_WHOLE_AXIS = Reading("wraps_whole_axis", "wrap repeats the whole axis, with what a negative pad removes")
_PADS_INPUT_SINCE = 11
_WRAP_SINCE = 19
_SHORT_AXIS = 8


def _modes(version: int) -> list[str]:
    modes = ["constant", "reflect", "edge"]
    return [*modes, "wrap"] if version >= _WRAP_SINCE else modes


def _wrapped(length: int, begin: int, start: int, stop: int) -> Array:
    return (np.arange(start, stop) - begin) % length


class Pad(Operator, ops=["Pad"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.data = node.input("data")
        self.mode = mode = node.choice("mode", _modes(node.version))
        shape = list(self.data.shape)
        given_axes = node.numbers("axes")
        axes = range(len(shape)) if given_axes is None else node.axes("axes", given_axes, len(shape))
        field = "paddings" if node.version == 1 else "pads"
        pads = node.numbers(field) or []
        if len(pads) != 2 * len(axes):
            node.refuse(field, f"needs {2 * len(axes)} entries (begins, then ends), not {len(pads)}")

        sources: list[Sources | None] = [None] * len(shape)
        has_no_source = False
        for axis, begin, end in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
            length = shape[axis]
            shape[axis] = length + begin + end
            if shape[axis] < 0:
                node.refuse(field, f"{begin} and {end} remove more than the {length} elements of axis {axis}")
            has_no_source |= length + min(begin, 0) + min(end, 0) <= 0
            if mode == "wrap" and min(begin, end) < 0 < max(begin, end) and node.reads(WRAPS_WHOLE_AXIS):
                sources[axis] = partial(_wrapped, length, begin)
            elif begin or end:
                sources[axis] = partial(self.sources, length, begin, end)
        if has_no_source and mode != "constant" and all(shape):
            node.refuse(field, f"mode {mode!r} needs an element to repeat, and an axis is left with none")
        self.outputs = [node.output(self.data.dtype, shape)]
        self.remap = Remap(sources, self._fill(mode))

    def _fill(self, mode: str) -> Array:
        if "value" in self.node.attributes:
            return round_floats(np.array(self.node.attributes["value"]), self.data.dtype)
        # Exporters pass an empty tensor for an omitted value.
        given = self.node.optional("constant_value")
        value = self.node.scalar("constant_value") if mode == "constant" and given and given.size else None
        return np.zeros((), NUMPY_DTYPES[self.data.dtype]) if value is None else value

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        mode = generator.pick(_modes(version), "mode")
        rank, dtype = generator.rank(1), generator.dtype(among=NUMPY_DTYPES)
        shape = generator.shape(rank, filled=() if mode == "constant" else range(rank))
        axes = generator.axes(rank) if generator.has("axes") and generator.flag("axes", one_in=3) else None
        crops, overshoots = generator.flag("negative_pads", one_in=3), generator.flag("long_pads", one_in=3)
        begins, ends = [], []
        for axis in range(rank) if axes is None else axes:
            length = shape[axis]
            # Padding every short axis of a large tensor would multiply its size.
            is_minor = length <= _SHORT_AXIS and (generator.is_big or axis % rank < rank - 3)
            begin, end = _draw_pads(generator, length, crops, overshoots, grows=not is_minor)
            begins.append(begin)
            ends.append(end)
        data = generator.tensor(dtype, shape)
        has_value = mode == "constant" and generator.flag("constant_value")
        if version < _PADS_INPUT_SINCE:
            number = generator.pick([2.5, -0.1]) if has_value else None
            return generator.case([data], mode=mode, pads=begins + ends, value=number)
        value = generator.tensor(dtype, ()) if has_value else None
        return generator.case([data, int64s(begins + ends), value, None if axes is None else int64s(axes)], mode=mode)

    def answers(self) -> list[Answer]:
        return [self.remap.answer(self.data.numpy(), self.outputs[0])]

    def sources(self, length: int, begin: int, end: int, start: int, stop: int) -> Array:
        """Negative pads crop first; the elements that remain are what is repeated."""
        kept = length + min(begin, 0) + min(end, 0)
        if kept <= 0:
            return np.full(stop - start, OUTSIDE)
        folded = self.fold(np.arange(start, stop) - max(begin, 0), kept)
        return np.where(folded == OUTSIDE, OUTSIDE, folded - min(begin, 0))

    def fold(self, position: Array, kept: int) -> Array:
        """Where a position before, within or after `kept` elements reads."""
        if self.mode == "constant":
            return np.where((position >= 0) & (position < kept), position, OUTSIDE)
        if self.mode == "edge":
            return np.clip(position, 0, kept - 1)
        if self.mode == "wrap":
            return position % kept
        period = max(2 * (kept - 1), 1)
        return np.asarray(np.minimum(position % period, -position % period))


def _draw_pads(generator: CaseGenerator, length: int, crops: bool, overshoots: bool, grows: bool) -> tuple[int, int]:
    """The two pads of an axis. With `crops` they may be negative, and with `overshoots` longer than the axis."""
    deepest_cut = min(max(length - 1, 0) // 2, 3)
    drawn = [generator.integer(0, deepest_cut) for _ in range(2)]
    cuts = drawn if crops else [0, 0]
    if not grows:
        most = 0
    elif overshoots:
        most = min(2 * length + 2, 12)
    else:
        most = min(max(length - sum(cuts) - 1, 0), 5)
    begin, end = (-cut if cut else generator.integer(0, most) for cut in cuts)
    return begin, end

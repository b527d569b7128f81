"""How Pad kernels go wrong."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.generation.generator import int64s
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.resampling.pad import Pad
from opverify.oracle.ops.resampling.remap import OUTSIDE
from opverify.types.dtypes import Array


@suspects_of(Pad)
def pad_suspects(op: Pad, trial: Trial) -> Iterator[Suspect]:
    node, mode = op.node, op.node.attributes["mode"]
    pads = node.numbers("pads") or []
    begins, ends = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    for detail, order in (
        ("begins and ends are swapped", ends + begins),
        ("pads are read as a (begin, end) pair for each axis", pads[::2] + pads[1::2]),
        ("pads are applied to the axes in reverse order", begins[::-1] + ends[::-1]),
    ):
        if order != pads:
            changes = {"pads": order} if "pads" in node.attributes else {"inputs": {"pads": int64s(order)}}
            yield trial.suspect("pads_misread", detail, **changes)
    if mode == "reflect":
        yield trial.suspect(
            "reflection_repeats_edge", "the mirror repeats the edge, as numpy's 'symmetric'", kind=_Symmetric
        )
    if mode in ("reflect", "wrap"):
        yield trial.suspect(
            "folded_only_once", f"{mode} covers one length of the axis and then sticks at an end", kind=_FoldedOnce
        )
    if min(pads, default=0) < 0:
        yield trial.suspect(
            "padded_before_cropping",
            "elements that a negative pad removes are still repeated",
            kind=_PaddedBeforeCropping,
        )
        yield trial.suspect(
            "negative_pads_ignored", "a negative begin does not skip elements", kind=_NegativeBeginIgnored
        )
    if mode == "constant" and "value" not in node.attributes and trial.outputs[0].shape == op.outputs[0].shape:
        wrong = trial.outputs[0][trial.wrong(op, trial.outputs[0])]
        if wrong.size and wrong.dtype.name == op.data.dtype and wrong[0] != 0:
            yield trial.suspect(
                "wrong_constant_value", f"padded with {wrong[0]}", {"constant_value": np.array(wrong[0])}
            )


class _Symmetric(Pad):
    def fold(self, position: Array, kept: int) -> Array:
        return np.asarray(np.minimum(position % (2 * kept), (-1 - position) % (2 * kept)))


class _FoldedOnce(Pad):
    def fold(self, position: Array, kept: int) -> Array:
        if self.mode == "reflect":
            before, after = -position, 2 * kept - 2 - position
        else:
            before, after = position + kept, position - kept
        folded = np.select([position < 0, position >= kept], [before, after], position)
        return np.asarray(np.clip(folded, 0, kept - 1))


class _PaddedBeforeCropping(Pad):
    def sources(self, length: int, begin: int, end: int, start: int, stop: int) -> Array:
        return self.fold(np.arange(start, stop) - begin, length) if length else np.full(stop - start, OUTSIDE)


class _NegativeBeginIgnored(Pad):
    def sources(self, length: int, begin: int, end: int, start: int, stop: int) -> Array:
        return super().sources(max(length + min(begin, 0), 0), max(begin, 0), end, start, stop)

"""How Col2Im kernels go wrong."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.windows.col2im import Col2Im, Cover
from opverify.types.dtypes import Array


@suspects_of(Col2Im)
def col2im_suspects(op: Col2Im, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    if op.most_terms > 1:
        yield trial.suspect("overlaps_overwritten", "where blocks overlap, only the last one counts", kind=_LastBlock)
        yield trial.suspect("overlaps_overwritten", "where blocks overlap, only the first one counts", kind=_FirstBlock)
    x, channels = op.x.numpy(), op.outputs[0].shape[1]

    def rearranged(cause: str, detail: str, columns: Array) -> Suspect:
        return Suspect(cause, detail, lambda: trial.fits(trial.variant({"input": columns.reshape(x.shape)})))

    by_channel = x.reshape(len(x), channels, -1, x.shape[2])
    yield rearranged("kernel_flipped", "each block is mirrored", by_channel[:, :, ::-1])
    by_tap = x.reshape(len(x), -1, channels, x.shape[2])
    yield rearranged("channels_first_as_last", "the rows are read as [tap, channel]", by_tap.swapaxes(1, 2))


class _LastBlock(Col2Im):
    def terms(self, chunk: Chunk) -> Array:
        return super().terms(chunk)[:1]


class _FirstBlock(_LastBlock):
    @cached_property
    def covers(self) -> list[Cover]:
        return [
            replace(each, first=each.first + (each.count - 1) * each.step, count=np.minimum(each.count, 1))
            for each in super().covers
        ]

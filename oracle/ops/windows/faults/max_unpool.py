"""How MaxUnpool kernels go wrong."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.windows.max_unpool import MaxUnpool
from opverify.types.dtypes import Array, Shape

_LARGEST_FLOAT16 = 65504


def _within_parts(indices: Array, output: Shape, leading: int, wraps: bool) -> Array:
    """Takes each index as an offset within the part of the output that its `leading` axes pick."""
    size = math.prod(output[leading:])
    parts = indices.shape[:leading] + (1,) * (indices.ndim - leading)
    return np.asarray((indices % size if wraps else indices) + size * np.arange(math.prod(parts)).reshape(parts))


@suspects_of(MaxUnpool)
def max_unpool_suspects(op: MaxUnpool, trial: Trial) -> Iterator[Suspect]:
    x, indices, output = op.x.numpy(), op.indices.numpy(), op.outputs[0]
    if not (x.size and output.size):
        return

    def misread(cause: str, detail: str, read: Callable[[], Array]) -> Suspect:
        """The indices are made only for their own trial, since they are most of the case."""
        return Suspect(cause, detail, lambda: trial.fits(trial.variant({"I": read().astype(np.int64, copy=False)})))

    for leading, part in ((2, "plane"), (1, "item of the batch")):
        detail = f"indices are taken as offsets within each {part}, not into the whole output"
        for wraps in (False, True):
            yield misread("indices_per_plane", detail, partial(_within_parts, indices, output.shape, leading, wraps))
    last, outside, truncated = output.size - 1, "out_of_range_written", "index_truncated"
    yield misread(outside, "an index out of range is clamped", lambda: np.clip(indices, 0, last))
    yield misread(
        outside, "an index out of range is clamped as unsigned", lambda: np.minimum(indices.view(np.uint64), last)
    )
    yield misread(outside, "an index out of range wraps around", lambda: indices % output.size)
    yield misread(truncated, "only the low 32 bits of an index are read", lambda: indices & 0xFFFFFFFF)
    yield misread(truncated, "only the low 16 bits of an index are read", lambda: indices & 0xFFFF)
    yield misread("index_through_float", "indices pass through float32", lambda: indices.astype(np.float32))
    yield misread(
        "index_through_float",
        "indices pass through float16",
        lambda: np.clip(indices, -1, _LARGEST_FLOAT16).astype(np.float16),
    )
    yield trial.suspect(
        "negative_values_lost",
        "values are combined with the zero background by max",
        {"X": np.fmax(x, 0).astype(x.dtype)},
    )

    def is_summed() -> bool:
        inside, sums = (indices >= 0) & (indices < output.size), np.zeros(output.size, x.dtype)
        np.add.at(sums, indices[inside], x[inside])
        return trial.gives(sums.reshape(output.shape))

    yield Suspect("duplicates_summed", "values with the same index are added", is_summed)

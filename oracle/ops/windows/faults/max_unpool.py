"""How MaxUnpool kernels go wrong."""

import math
from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.windows.max_unpool import MaxUnpool

_LARGEST_FLOAT16 = 65504


@suspects_of(MaxUnpool)
def max_unpool_suspects(op: MaxUnpool, trial: Trial) -> Iterator[Suspect]:
    x, indices, output = op.x.numpy(), op.indices.numpy(), op.outputs[0]
    if not (x.size and output.size):
        return
    for leading, part in ((2, "plane"), (1, "item of the batch")):
        size = math.prod(output.shape[leading:])
        parts = x.shape[:leading] + (1,) * (x.ndim - leading)
        starts = size * np.arange(math.prod(parts)).reshape(parts)
        detail = f"indices are taken as offsets within each {part}, not into the whole output"
        for misread in (indices + starts, indices % size + starts):
            yield trial.suspect("indices_per_plane", detail, {"I": misread})
    for cause, detail, misread in (
        ("out_of_range_written", "an index out of range is clamped", np.clip(indices, 0, output.size - 1)),
        (
            "out_of_range_written",
            "an index out of range is clamped as unsigned",
            np.minimum(indices.view(np.uint64), output.size - 1),
        ),
        ("out_of_range_written", "an index out of range wraps around", indices % output.size),
        ("index_truncated", "only the low 32 bits of an index are read", indices & 0xFFFFFFFF),
        ("index_truncated", "only the low 16 bits of an index are read", indices & 0xFFFF),
        ("index_through_float", "indices pass through float32", indices.astype(np.float32)),
        (
            "index_through_float",
            "indices pass through float16",
            np.clip(indices, -1, _LARGEST_FLOAT16).astype(np.float16),
        ),
    ):
        yield trial.suspect(cause, detail, {"I": misread.astype(np.int64)})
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

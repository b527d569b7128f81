"""How TensorScatter and ReverseSequence go wrong."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.indexing.sequences import ReverseSequence, TensorScatter
from opverify.types.dtypes import Array


def _misread(trial: Trial, name: str, numbers: Array, highest: int) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    first = np.full_like(numbers, numbers[0])
    yield trial.suspect("first_batch_reused", f"every item takes the first of {name}", {name: first})
    for change, word in ((1, "more"), (-1, "less")):
        moved = (numbers + change).clip(0, highest)
        yield trial.suspect("off_by_one", f"each of {name} is taken to be 1 {word}", {name: moved})


@suspects_of(TensorScatter)
def tensor_scatter_suspects(op: TensorScatter, trial: Trial) -> Iterator[Suspect]:
    yield from _misread(trial, "write_indices", op.starts, op.latest_start)
    empty = np.zeros_like(op.cache.numpy())
    yield trial.suspect("cache_not_copied", "only the update is written, and the rest is 0", {"past_cache": empty})


@suspects_of(ReverseSequence)
def reverse_sequence_suspects(op: ReverseSequence, trial: Trial) -> Iterator[Suspect]:
    longest = op.x.shape[op.axis]
    yield from _misread(trial, "sequence_lens", op.lengths, longest)
    whole = np.full_like(op.lengths, longest)
    yield trial.suspect("sequence_lens_ignored", "the whole time axis is reversed", {"sequence_lens": whole})

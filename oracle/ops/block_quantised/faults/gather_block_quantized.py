"""How GatherBlockQuantized kernels go wrong."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.formula import Explanation, Formula, Rows, column
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.block_quantised.faults.weights import Read, misreadings
from opverify.oracle.ops.block_quantised.gather_block_quantized import GatherBlockQuantized
from opverify.types.dtypes import Array


class _Gathered(Formula):
    """A row is one element of the output. Its parameters are what `sources` gives."""

    repeats_inputs = True

    def __init__(self, trial: Trial, op: GatherBlockQuantized) -> None:
        super().__init__(trial, op.outputs[0].size, ())
        self.op = op

    def take(self, indices: Array) -> Rows:
        shape = self.op.outputs[0].shape
        found = self.op.sources(np.unravel_index(indices, shape) if shape else ())
        rows, positions, is_in_range = (np.broadcast_to(each, indices.shape)[:, None] for each in found)
        x = np.where(is_in_range, self.op.weights.at(rows, positions), 0)
        return Rows(indices, x, column(self.trial.outputs[0], indices), [rows, positions, is_in_range])

    def right(self, rows: Rows) -> Array:
        return rows.x

    def size(self, rows: Rows) -> Array:
        weights, (numbers, positions, _) = self.op.weights, rows.parameters
        return np.abs(rows.x) + np.abs(weights.scale_at(numbers, weights.block_of(positions)))

    def misread(self, weights_at: Read, rows: Rows) -> Array:
        numbers, positions, is_in_range = rows.parameters
        return np.where(is_in_range, weights_at(numbers, positions), 0)


@suspects_of(GatherBlockQuantized)
def gather_suspects(op: GatherBlockQuantized, trial: Trial) -> Iterator[Suspect]:
    gathered = _Gathered(trial, op)
    if not gathered.applies:
        return
    yield from gathered.suspects(
        Explanation(each.cause, each.detail, partial(gathered.misread, each.weights_at))
        for each in misreadings(op.weights)
    )
    indices, length = op.indices.numpy(), op.shape[op.gather_axis]
    is_outside = (indices < -length) | (indices >= length)
    if is_outside.any():
        for words, moved in (("is clamped", np.clip(indices, -length, length - 1)), ("wraps around", indices % length)):
            detail = f"an index that is out of range {words}, where it should give zeros"
            yield trial.suspect("index_out_of_range", detail, {"indices": np.asarray(moved)})
    if (indices < 0).any():
        for words, index in (("is taken as 0", 0), ("gives zeros", length)):
            moved = np.where(indices < 0, index, indices).astype(indices.dtype)
            yield trial.suspect("negative_index", f"a negative index {words}", {"indices": moved})

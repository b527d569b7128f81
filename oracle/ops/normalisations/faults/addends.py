"""How kernels go wrong that add a residual, a bias, embeddings or a mask before they normalise."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.operands import input_name
from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, suspects_of
from opverify.oracle.ops.normalisations.base import Normalization
from opverify.oracle.ops.normalisations.bias_softmax import BiasSoftmax
from opverify.oracle.ops.normalisations.embed_layer_normalization import EmbedLayerNormalization
from opverify.types.dtypes import Array, Shape


def _ignored(trial: Trial, position: int) -> Change:
    name, zeros = input_name(trial.node, position), np.zeros_like(trial.node.input(position).numpy())
    return Change(f"{name}_ignored", f"computed as if the input {name} were left out", {position: zeros})


def _broadcast_changes(trial: Trial, position: int, shape: Shape) -> Iterator[Change]:
    """For an addend that may have the whole `shape`, or less."""
    name, addend = input_name(trial.node, position), trial.node.input(position).numpy()
    if addend.shape == shape:
        first = np.broadcast_to(addend[:1], shape)
        yield Change("first_batch_reused", f"every item of the batch takes the first one's {name}", {position: first})
    elif (missing := int(np.prod(shape)) - addend.size) > 0:
        # Out of bounds, a device reads 0 or the last element.
        for filler, words in ((0, "as 0 past its end"), (addend.flat[-1], "up to its last element")):
            padded = np.pad(addend.ravel(), (0, missing), constant_values=filler).reshape(shape)
            detail = f"{name} is not broadcast: it is read at the output's flat index, {words}"
            yield Change("wrong_broadcast", detail, {position: padded})


def _only_the_sum_lacks(op: Normalization, trial: Trial, change: Change) -> bool:
    """Whether the output that holds the sum has this change, and the normalised result has not."""
    position = op.roles.index("sum")
    is_lacking = not trial.wrong(trial.variant(change.inputs), trial.outputs[position], position).any()
    return is_lacking and bool(trial.wrong(trial.variant(), trial.outputs[position], position).any())


def _embedding_changes(op: EmbedLayerNormalization, trial: Trial) -> Iterator[Change]:
    yield from (_ignored(trial, op.node.position(table) or 0) for table in op.tables[1:])
    batch, sequence = op.x.shape[:2]
    flat: Array = np.arange(batch * sequence, dtype=np.int32).reshape(batch, sequence)
    last = op.node.input("position_embedding").shape[0] - 1
    yield Change("wrong_position", "positions count on across the batch", {"position_ids": np.minimum(flat, last)})


@suspects_of(Normalization)
def addend_suspects(op: Normalization, trial: Trial) -> Iterator[Suspect]:
    if trial.has_wrong_values:
        changes = [_ignored(trial, position) for position in op.addend_shapes]
        if op.addend_shapes:
            changes += _broadcast_changes(trial, min(op.addend_shapes), op.x.shape)
        if isinstance(op, EmbedLayerNormalization):
            changes += _embedding_changes(op, trial)
        yield from map(trial.suspect_of, changes)
    elif "sum" in op.roles:
        for position in op.addend_shapes:
            detail = f"the output that holds the sum lacks {input_name(op.node, position)}, though the result has it"
            yield Suspect("sum_incomplete", detail, partial(_only_the_sum_lacks, op, trial, _ignored(trial, position)))


@suspects_of(BiasSoftmax)
def mask_suspects(op: BiasSoftmax, trial: Trial) -> Iterator[Suspect]:
    if trial.has_wrong_values:
        yield from map(trial.suspect_of, [_ignored(trial, 1), *_broadcast_changes(trial, 1, op.x.shape)])

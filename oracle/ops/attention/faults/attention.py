"""The faults that the diagnosis tries on attention. Each is first tried on one row, since all of it costs much."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opverify.oracle.compute.chunks import Chunk, runs
from opverify.oracle.judging.compare import Comparison
from opverify.oracle.judging.diagnosis.scanning import PIECE, distance
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, has_type, suspects_of
from opverify.oracle.ops.attention.answers import place_in_output
from opverify.oracle.ops.attention.base import AttentionOperator
from opverify.oracle.ops.attention.description import Attention, Heads, Operand, Stage
from opverify.oracle.ops.attention.evaluation import Evaluation
from opverify.oracle.ops.attention.faults import evaluations
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor

_STEPS = (4, 8, 16, 32, 64, 128, 256)
"""How many keys a kernel takes at a time."""
_SUBGROUP_SIZES = (4, 8, 16, 32)
_LIMITS = (1024, 2048, 4096, 8192)
_RUNS = (1, 2, *_STEPS, 512, 1024)
_MOST_PIECES = 32
"""Into which the channels of a long head are cut. Each piece may have to prepare the values again."""
_LEFT_IN_THE_ROW = 0.5
"""A fault is worth a full trial if it leaves at most this share of the worst row's error."""


@dataclass(frozen=True)
class _Fault:
    cause: str
    detail: str
    attention: Attention | None = None
    """What the kernel takes the node for, if it misreads it."""
    evaluation: type[Evaluation] = Evaluation


def _masks(attention: Attention) -> Iterator[_Fault]:
    masking, sequences = attention.masking, attention.sequences
    for step, words in ((1, "many"), (-1, "few")):
        if masking.after is not None and sequences.queries.max(initial=0) > 1:
            detail = f"each query sees one key too {words} at the causal end"
            yield _Fault(
                "mask_off_by_one", detail, replace(attention, masking=replace(masking, after=masking.after + step))
            )
        if masking.before is not None:
            widened = replace(attention, masking=replace(masking, before=masking.before + step))
            yield _Fault("window_off_by_one", f"the window holds one key too {words}", widened)
        if masking.unpadded is not None:
            moved = replace(attention, masking=replace(masking, unpadded=masking.unpadded + np.array([0, step])))
            yield _Fault("mask_off_by_one", f"the padding mask keeps one key too {words}", moved)
    if sequences.query_position.any():
        from_zero = replace(attention, sequences=replace(sequences, query_position=0 * sequences.query_position))
        yield _Fault(
            "wrong_cache_offset", "the mask counts the queries from 0, not from the end of the past", from_zero
        )


def _caches(attention: Attention) -> Iterator[_Fault]:
    sequences, held = attention.sequences, attention.key.past
    if held is None or attention.pages is not None or sequences.past_from.any() or not sequences.past.size:
        return
    if sequences.past.max() < held.tokens:
        late = replace(attention, sequences=replace(sequences, past=sequences.past + 1))
        yield _Fault("wrong_cache_offset", "new tokens go into the cache one row too late", late)
    if sequences.past.min() > 0:
        early = replace(sequences, past=sequences.past - 1, key_end=sequences.key_end - 1)
        yield _Fault(
            "wrong_cache_offset", "new tokens go into the cache one row too early", replace(attention, sequences=early)
        )

    def packed(operand: Operand, rows: int) -> Operand:
        assert operand.past is not None
        batch, heads, _, width = operand.past.shape
        strides = Heads.head_major("", (batch, heads, rows, width)).strides
        return replace(operand, past=replace(operand.past, strides=strides))

    for rows in sorted({int(sequences.past.max()), int(sequences.key_end.max())}):
        if rows < held.tokens:
            misread = replace(attention, key=packed(attention.key, rows), value=packed(attention.value, rows))
            yield _Fault(
                "wrong_cache_offset", f"a head of the cache is taken to have {rows} rows, not {held.tokens}", misread
            )


def _rotations(attention: Attention, tables: Tensor | None) -> Iterator[_Fault]:
    if (rotary := attention.rotary) is None:
        return
    positions, last = rotary.positions, None if tables is None else tables.shape[0] - 1
    for detail, misread in (
        ("positions count from 0, whatever the past", positions - positions[:, :1]),
        ("every position is one too high", positions + 1),
        ("every position is one too low", positions - 1),
        ("every token takes the position of its sequence's first", np.broadcast_to(positions[:, :1], positions.shape)),
    ):
        yield _Fault(
            "wrong_position", detail, replace(attention, rotary=replace(rotary, positions=np.clip(misread, 0, last)))
        )


def _scales(attention: Attention) -> Iterator[_Fault]:
    query, scale = attention.query.new, attention.scale
    for words, wrong in (
        ("are not scaled", 1.0),
        ("are scaled twice", scale**2),
        ("are scaled by the root of the scale", math.sqrt(abs(scale))),
        ("are divided by the root of the hidden size, not of the head size", 1 / math.sqrt(query.heads * query.width)),
    ):
        yield _Fault("wrong_scale", f"the scores {words}", replace(attention, scale=wrong))
    in_base_two = replace(attention, scale=scale * math.log(2), softcap=attention.softcap * math.log(2))
    yield _Fault("wrong_base", "powers of 2 are taken, not of e", in_base_two)


def _heads(attention: Attention) -> Iterator[_Fault]:
    count = attention.key.new.heads
    choices: dict[str, Callable[[int], int]] = {
        f"query head h uses key head h % {count}, not h / {attention.group}": lambda head: head % count,
        "every query head uses the first key head": lambda head: 0,
        "query head h uses key head h, or the last where there is none": lambda head: min(head, count - 1),
    }
    for detail, choose in choices.items():
        yield _Fault("wrong_head_group", detail, evaluation=evaluations.with_heads(choose))


def _skipped(detail: str, marks: Callable[..., Array], *parameters: int) -> _Fault:
    return _Fault("terms_dropped", detail, evaluation=evaluations.skipping(partial(marks, *parameters)))


def _loops(attention: Attention) -> Iterator[_Fault]:
    longest = int(attention.sequences.key_end.max(initial=0))
    yield _skipped("the last key is skipped", lambda keys, count: keys == count - 1)
    for step in (each for each in _STEPS if each < 2 * longest):
        detail = f"the keys after the last whole step of {step} are skipped"
        yield _skipped(detail, lambda step, keys, count: keys >= count - count % step, step)
        detail = f"the second {step // 2} keys of each step of {step} are skipped"
        yield _skipped(detail, lambda step, keys, count: keys % step >= step // 2, step)
        yield _skipped(
            f"the last key of each step of {step} is skipped", lambda step, keys, count: keys % step == step - 1, step
        )
        idle = evaluations.with_zero_keys(partial(lambda step, count: -count % step, step))
        yield _Fault("padding_leaks", f"zeros that fill up the last step of {step} keys count as keys", evaluation=idle)
    for limit in (each for each in _LIMITS if each < longest):
        yield _skipped(f"the keys from {limit:,} on are skipped", lambda limit, keys, count: keys >= limit, limit)
    for step in (each for each in _SUBGROUP_SIZES if each < longest):
        detail = (
            f"the scores of each step of {step} keys are added onto the weights of the step before, "
            "as when a driver does not zero a `var` that has no initialiser in a loop"
        )
        yield _Fault("stale_scores", detail, evaluation=evaluations.with_stale_scores(step))
    forgotten = {
        "the weighted values": (True, False),
        "the total of the weights": (False, True),
        "anything": (True, True),
    }
    for step in (each for each in (1, *_STEPS) if each < longest):
        for words, parts in forgotten.items():
            detail = f"an online softmax in steps of {step} keys does not rescale {words} when the maximum rises"
            yield _Fault("rescale_missing", detail, evaluation=evaluations.unrescaled(step, *parts))


def _running_totals(terms: Array) -> Array:
    """Of the terms before each key, and then of all."""
    return np.pad(terms.cumsum(0), [(1, 0), (0, 0)])


def _skipped_run(op: AttentionOperator, index: list[int], actual: Array) -> Iterator[_Fault]:
    """The run of keys whose absence would bring one row nearest to `actual`."""
    attention = op.attention
    sequence, head, query, _ = place_in_output(attention, index)
    evaluation = Evaluation(op.node, attention, op.dtype, partial(place_in_output, attention))
    for tile in evaluation.tiles(sequence, range(head, head + 1), range(query, query + 1)):
        weights = evaluation.scores(tile, Stage.PROBABILITIES, False).estimate.value[0, 0, :, None]
        totals = _running_totals(weights)
        errors = {length: np.zeros(len(weights) + 1 - length) for length in _RUNS if length < len(weights)}
        for channels in runs(len(actual), max(len(weights), 1), max(PIECE, len(weights) * len(actual) // _MOST_PIECES)):
            sums = _running_totals(weights * evaluation.values(tile, channels))
            for length, error in errors.items():
                without = (sums[-1] - sums[length:] + sums[:-length]) / (1 - totals[length:] + totals[:-length])
                error += np.nan_to_num(np.square(without - actual[channels]).sum(1), nan=np.inf)
        nearest = [(error.min(), length, tile.keys[error.argmin()]) for length, error in errors.items()]
        for _, length, start in sorted(nearest)[:1]:
            detail = (
                f"key {start:,} is skipped" if length == 1 else f"the {length} keys from key {start:,} on are skipped"
            )
            yield _skipped(
                detail, lambda start, stop, keys, count: (start <= keys) & (keys < stop), start, start + length
            )


def _having(op: AttentionOperator, fault: _Fault, outputs: int) -> type[AttentionOperator]:
    """The operator as a kernel with the fault computes it, with only so many outputs."""

    def describe(self: AttentionOperator, attention: Attention, *others: Any, **named: Any) -> None:
        self.output_names = self.output_names[:outputs]
        # A fault that hides all keys must not explain every output.
        AttentionOperator.describe(
            self, replace(fault.attention or attention, defines_empty_rows=True), *others, **named
        )

    return type("Faulty", (type(op),), {"describe": describe, "evaluation": fault.evaluation})


def _wrong_index(op: AttentionOperator, trial: Trial) -> list[int] | None:
    """Of the first output's worst element, if that is wrong. A search may cost as much as judging did."""
    output, worst = trial.outputs[0], list(trial.worst)
    if not has_type(output, op.outputs[0]) or not output.size:
        return None
    comparison = Comparison(op.node, op.answers()[0], output, trial.tolerance)
    # The worst element may be that of another output.
    is_inside = len(worst) == output.ndim and np.less(worst, output.shape).all()
    if is_inside and comparison.miss_at(worst):
        return worst
    diff = comparison.diff()
    return diff.worst[0].index if diff.mismatches else None


@suspects_of(AttentionOperator)
def attention_suspects(op: AttentionOperator, trial: Trial) -> Iterator[Suspect]:
    if (index := _wrong_index(op, trial)) is None:
        return
    attention, output, width = op.attention, trial.outputs[0], op.attention.output.width
    start = index[-1] - index[-1] % width
    row: Chunk = (*(slice(at, at + 1) for at in index[:-1]), slice(start, start + width))
    error = distance(op.answers()[0].block(row, False).values, output[row])
    faults = [fault for find in (_masks, _caches, _scales, _heads, _loops) for fault in find(attention)]
    faults += _rotations(attention, op.node.optional("cos_cache"))
    faults += _skipped_run(op, index, output[row].astype(np.float64).ravel())
    # A kernel may write its caches rightly and still misread them.
    others = enumerate(trial.outputs[1:], 1)
    outputs = trial.outputs if any(trial.wrong(trial.variant(), each, at).any() for at, each in others) else [output]
    for fault in faults:
        variant = trial.variant(kind=_having(op, fault, len(outputs)))
        if distance(variant.answers()[0].block(row, False).values, output[row]) < _LEFT_IN_THE_ROW * error:
            yield Suspect(fault.cause, fault.detail, partial(trial.fits, variant, outputs))

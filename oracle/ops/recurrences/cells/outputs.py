"""The outputs of RNN, GRU and LSTM. With their errors they take eight times a float16 Y, so they come in segments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, Returned, as_slice, chunk_shape, in_parallel, overlap, runs
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.compute.stream import Stream
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.ops.recurrences.cells.unrolling import Unrolling
from opverify.types.dtypes import Array

if TYPE_CHECKING:
    from opverify.oracle.ops.recurrences.recurrent import Recurrent

_SEGMENT_ELEMENTS = 1 << 20
"""Of Y. An output that has no more than this is held whole."""
_BOUNDED = np.dtype([("value", float), ("error", float), ("overflows", bool)])
_UNBOUNDED = np.dtype([("value", float)])
_Key = tuple[str, int]
"""The name of an output, and the number of a segment. A final state has only one."""


class _Lane(NamedTuple):
    """Items of the batch that take their steps together, in one direction."""

    direction: int
    items: range


class Unrolled:
    """A node's outputs in one precision. What no step writes is exactly zero."""

    def __init__(self, op: "Recurrent", precision: Precision, followed: Array | None) -> None:
        """`followed` is as for Unrolling.advance, with the axes that Y has under `layout` 0."""
        self._op, self._precision = op, precision
        self._dtype = _BOUNDED if precision.tracks_errors else _UNBOUNDED
        walk = _Walk(op, precision, followed, self._dtype)
        self._stream = Stream(walk.segments, lambda key: _is_small(op, key[0]), op.node.need)

    def over(self, name: str, chunk: Chunk) -> Estimate:
        op, records = self._op, np.zeros(chunk_shape(chunk), self._dtype)
        *times, directions, items, units = (*chunk[1:-1], chunk[0], chunk[-1]) if op.is_batch_major else chunk
        for lane in _lanes(op, directions, items):
            in_chunk, in_lane = (as_slice(overlap(lane.items, items), each.start) for each in (items, lane.items))
            target = op.step_major(records)[..., lane.direction - directions.start, in_chunk, :]
            if times:
                self._gather(target, lane, times[0], in_lane, units)
            else:
                target[...] = self._stream.piece(lane, (name, 0))[in_lane, units]
        value, *bounds = (np.ascontiguousarray(records[each]) for each in self._dtype.names or ())
        if not bounds:
            return Estimate(self._precision, value)
        return Estimate(self._precision, value, bounds[0], bool(bounds[1].any()) and bounds[1])

    def _gather(self, target: Array, lane: _Lane, times: slice, items: slice, units: slice) -> None:
        """Fills [time, item, unit] of Y from the segments, which go by the numbers of the steps."""
        lengths, moments = _lengths(self._op, lane)[items], np.arange(times.start, times.stop)[:, None]
        is_taken = moments < lengths
        numbers = np.where(self._op.runs_backwards[lane.direction], lengths - 1 - moments, moments)
        segments, steps = np.divmod(numbers, _segment_steps(self._op, lane))
        for segment in np.unique(segments[is_taken]).tolist():
            time, item = np.nonzero(is_taken & (segments == segment))
            target[time, item] = self._stream.piece(lane, ("Y", segment))[steps[time, item], items.start + item, units]


class _Walk:
    def __init__(self, op: "Recurrent", precision: Precision, followed: Array | None, dtype: np.dtype[np.void]) -> None:
        self._op, self._precision, self._followed, self._dtype = op, precision, followed, dtype
        self._cell = cache(op.cell)

    def segments(self, lane: _Lane) -> Iterator[dict[_Key, Array]]:
        """Each segment of Y as [step, item, unit], and with the last one the final states as [item, unit]."""
        op, lengths, count = self._op, _lengths(self._op, lane), len(lane.items)
        initial = [op.initial(name, lane.direction)[as_slice(lane.items)] for name, _ in op.state_names]
        finals = np.zeros((len(initial), count, op.hidden), self._dtype)
        if op.keeps_state_if_empty:
            for final, state in zip(finals, initial, strict=True):
                _write(final, lengths == 0, Estimate.read(self._precision, state[lengths == 0]))
        unrolling = Unrolling(self._precision, self._cell(lane.direction), initial)
        longest, stretch, steps = int(lengths.max()), op.stretch(count), _segment_steps(op, lane)
        for first in range(0, max(longest, 1), steps):
            y = np.empty((min(steps, longest - first), count, op.hidden), self._dtype)
            for start in range(0, len(y), stretch):
                numbers = first + np.arange(start, min(start + stretch, len(y)))[:, None]
                states, is_last = self._advance(unrolling, lane, numbers), numbers == lengths - 1
                _write(y, slice(start, start + stretch), states[0])
                for final, each in zip(finals, states, strict=True):
                    _write(final, is_last.nonzero()[1], each.rearranged(itemgetter(is_last)))
            pieces = {("Y", first // steps): y}
            if first + steps >= longest:
                del unrolling
                pieces |= {(name, 0): final for (_, name), final in zip(op.state_names, finals, strict=True)}
            yield {key: piece for key, piece in pieces.items() if key[0] in op.output_names}

    def _advance(self, unrolling: Unrolling, lane: _Lane, numbers: Array) -> list[Estimate]:
        op, lengths, items = self._op, _lengths(self._op, lane), np.arange(lane.items.start, lane.items.stop)
        is_taken = numbers < lengths
        times = np.where(is_taken & op.runs_backwards[lane.direction], lengths - 1 - numbers, numbers)
        x = op.step_major(op.node.input("X").numpy())[times, items]
        return unrolling.advance(
            op.read_x(self._precision, np.where(is_taken[..., None], x, 0)),
            goes_on=(numbers < lengths - 1)[..., None],
            followed=None if self._followed is None else self._followed[times, lane.direction, items].astype(float),
        )


def _write(records: Array, place: slice | Array, part: Estimate) -> None:
    for name in records.dtype.names or ():
        records[name][place] = getattr(part, name)


def _lengths(op: "Recurrent", lane: _Lane) -> Array:
    return op.lengths[as_slice(lane.items)]


def _segment_steps(op: "Recurrent", lane: _Lane) -> int:
    """Whole stretches, since the pushes that bound the errors are drawn for a stretch at a time."""
    stretch = op.stretch(len(lane.items))
    return stretch * ceil_div(_SEGMENT_ELEMENTS, stretch * len(lane.items) * op.hidden)


def _is_small(op: "Recurrent", name: str) -> bool:
    return op.outputs[op.output_names.index(name)].size <= _SEGMENT_ELEMENTS


def _lanes(op: "Recurrent", directions: slice, items: slice) -> Iterator[_Lane]:
    """Those that hold any of these."""
    together = op.items_together
    for direction in range(directions.start, directions.stop):
        for first in range(items.start - items.start % together, items.stop, together):
            yield _Lane(direction, range(first, min(first + together, op.batch)))


def _times_in_order(op: "Recurrent", lane: _Lane) -> Iterator[tuple[range, range]]:
    """Covers a lane's part of Y with times and items, of which each pair lies in one segment or after the end."""
    lengths, steps, is_backwards = _lengths(op, lane), _segment_steps(op, lane), op.runs_backwards[lane.direction]
    # Backwards, items reach a time together only if they are equally long.
    edges = [0, *(np.flatnonzero(np.diff(lengths)) + 1 if is_backwards else ()), len(lengths)]
    alike = [(lane.items[start:stop], int(lengths[start:stop].max())) for start, stop in pairwise(edges)]
    for first in range(0, int(lengths.max()), steps):
        for items, length in alike:
            last = min(first + steps, length)
            yield range(length - last, length - first) if is_backwards else range(first, last), items
    for items, length in alike:
        yield range(length, op.steps), items


def _chunks_in_order(op: "Recurrent", name: str) -> Iterator[Chunk]:
    """With the axes of `layout` 0."""
    for lane in _lanes(op, slice(0, op.directions), slice(0, op.batch)):
        direction, units = slice(lane.direction, lane.direction + 1), slice(0, op.hidden)
        if name != "Y":
            for cut in runs(len(lane.items), op.hidden):
                yield direction, as_slice(lane.items[cut]), units
            continue
        for times, items in _times_in_order(op, lane):
            for cut in runs(len(times), len(items) * op.hidden) if times else ():
                yield as_slice(times[cut]), direction, as_slice(items), units


@dataclass
class _AnswerInOrder(Answer):
    """Its chunks come one after the other, as the steps give them."""

    chunks: list[Chunk] = field(kw_only=True)

    def each_chunk(self, job: Callable[[Chunk], Returned], bounded: bool) -> Iterator[Returned]:
        for chunk in self.chunks:
            yield from in_parallel([chunk], job)


def recurrent_answers(op: "Recurrent", unrolled: Callable[[bool], Unrolled]) -> list[Answer]:
    """`unrolled` is told whether bounds are wanted."""

    def answer(name: str, position: int) -> Answer:
        def block(chunk: Chunk, bounded: bool) -> Block:
            part = unrolled(bounded).over(name, chunk)
            return op.block_of(replace(part, precision=part.precision.tracking(bounded)))

        if _is_small(op, name):
            return Answer(op.outputs[position], block, shares_work=True)
        chunks = list(_chunks_in_order(op, name))
        if op.is_batch_major:
            chunks = [(items, *before, units) for *before, items, units in chunks]
        return _AnswerInOrder(op.outputs[position], block, shares_work=True, chunks=chunks)

    return [answer(name, position) for position, name in enumerate(op.output_names)]

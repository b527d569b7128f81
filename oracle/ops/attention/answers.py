"""The answers of attention: its output, its scores and its caches, each in the layout of its own tensor."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.blas import each_product, one_blas_thread
from opverify.oracle.compute.chunks import Chunk, Returned, as_slice, chunk_shape, fits_a_chunk, whole_chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.ops.attention.description import Attention, Operand, ScoreOutput, Stage
from opverify.oracle.ops.attention.evaluation import Evaluation, Part, Place
from opverify.oracle.ops.attention.operands import Operands, Origins
from opverify.oracle.ops.attention.scores import Tile
from opverify.types.dtypes import NUMPY_DTYPES, Array, Shape, float_info
from opverify.types.tensor import TensorType

_CHUNK_ELEMENTS = 1 << 16
Evaluate = Callable[[Callable[[tuple[int, ...]], Place]], Evaluation]
"""Makes the Evaluation for one output, given the place of each of its elements."""


@dataclass
class _AnswerByHeads(Answer):
    """Its chunks go head by head, so that each head's keys and values are prepared only once."""

    chunks: list[Chunk] = field(kw_only=True)
    evaluation: Evaluation = field(kw_only=True)

    def each_chunk(self, job: Callable[[Chunk], Returned], bounded: bool) -> Iterator[Returned]:
        try:
            yield from each_product(self.chunks, job)
        finally:
            self.evaluation.release_heads()

    @property
    def is_costly(self) -> bool:
        return len(self.chunks) > 1

    def first_chunk(self) -> Chunk:
        return self.chunks[0]


class _Canvas:
    """A Block that is filled piece by piece. What no piece fills is zero, and is not judged."""

    def __init__(self, shape: Shape, dtype: str, bounded: bool, holds_copies: bool = False) -> None:
        self.values = np.zeros(shape, NUMPY_DTYPES[dtype] if holds_copies else np.float64)
        # Blocks may be kept, and float32 has the range for any error of a float16.
        wide = "float32" if dtype == "float16" else "float64"
        self.bound = np.zeros(shape, wide) if bounded else None
        # The largest natural size keeps an element that is not judged out of the relative error.
        self.size = np.full(shape, float_info(wide).max, wide) if bounded else None
        self.is_anything = np.ones(shape, bool)
        self.may_be_non_finite = np.zeros(shape, bool)

    def fill(self, place: Any, values: Array | float) -> None:
        """With values that are exact."""
        self.values[place], self.is_anything[place] = values, False
        if self.size is not None:
            self.size[place] = 0

    def fill_part(self, place: Any, part: Part) -> None:
        estimate = part.estimate
        self.fill(place, estimate.value)
        self.may_be_non_finite[place] = estimate.overflows
        if self.bound is not None and self.size is not None:
            is_lost = np.isinf(estimate.error)
            self.bound[place], self.is_anything[place] = np.where(is_lost, 0, estimate.error), is_lost
            self.size[place] = _typical(estimate.value) if part.size is None else part.size

    def leave_open(self, rows: Any, evaluation: Evaluation, tile: Tile, part: Part) -> None:
        """Marks what the definition or a reading leaves open in whole rows."""
        self.may_be_non_finite[rows] |= evaluation.may_be_non_finite(tile, part)
        if not evaluation.attention.defines_empty_rows:
            self.is_anything[rows] |= part.is_empty

    def block(self, arranged: Callable[[Array], Array]) -> Block:
        bound, size = (None if each is None else arranged(each) for each in (self.bound, self.size))
        block = Block(arranged(self.values), bound, size=size)
        if self.is_anything.any() or self.may_be_non_finite.any():
            is_anything, may_be_non_finite = arranged(self.is_anything), arranged(self.may_be_non_finite)
            block.also_right = lambda actual: is_anything | (may_be_non_finite & ~np.isfinite(actual))
        return block


def _typical(rows: Array) -> Array:
    """The root mean square of each row's finite elements."""
    is_finite = np.isfinite(rows)
    squares = np.sum(np.square(rows), -1, keepdims=True, where=is_finite)
    return np.asarray(np.sqrt(squares / np.maximum(is_finite.sum(-1, keepdims=True), 1)))


def _steps(cut: slice) -> range:
    return range(cut.start, cut.stop)


def _head_chunks(attention: Attention, width: int, work: int) -> Iterator[tuple[int, slice, slice]]:
    """Sequences, heads and rows of the output, for chunks of rows that have `width` elements."""
    (_, heads, tokens, _), sequences = attention.output.shape, attention.sequences
    # Where there is little to do, more heads go into one chunk.
    step = heads if fits_a_chunk(work // attention.batch // attention.output.width) else attention.group
    step = min(step, max(_CHUNK_ELEMENTS // width, 1))
    rows = max(_CHUNK_ELEMENTS // (step * width), 1)
    for sequence in range(attention.batch):
        count = tokens if attention.output.strides[0] else int(sequences.queries[sequence])
        for head in range(0, heads, step):
            for start in range(0, count, rows):
                yield sequence, slice(head, min(head + step, heads)), slice(start, min(start + rows, count))


def place_in_output(attention: Attention, index: Sequence[int]) -> Place:
    if len(index) == 4:
        return index[0], index[1], index[2], index[3]
    starts, (head, channel) = attention.sequences.first_token, divmod(index[-1], attention.output.width)
    sequence = index[0] if len(index) == 3 else int(np.searchsorted(starts, index[0], side="right")) - 1
    return sequence, head, index[-2] - int(starts[sequence]), channel


def output_answer(evaluate: Evaluate, attention: Attention, described: TensorType, work: int) -> Answer:
    """The tensor is [batch, head, token, channel], [batch, token, head * channel] or [token, head * channel]."""
    rank, width, starts = len(described.shape), attention.output.width, attention.sequences.first_token
    place_of = partial(place_in_output, attention)
    evaluation = evaluate(place_of)

    @one_blas_thread()
    def block(chunk: Chunk, bounded: bool) -> Block:
        sequences, tokens = range(1) if rank == 2 else _steps(chunk[0]), _steps(chunk[-2])
        heads, channels, columns = _steps(chunk[1]), chunk[-1], slice(None)
        if rank < 4:
            heads = range(chunk[-1].start // width, math.ceil(chunk[-1].stop / width))
            columns = as_slice(_steps(chunk[-1]), heads.start * width)
            channels, columns = (columns, slice(None)) if len(heads) == 1 else (slice(0, width), columns)
        canvas = _Canvas((len(sequences), len(heads), len(tokens), len(_steps(channels))), described.dtype, bounded)
        first, last = (
            (place_of((at, 0))[0] for at in (tokens[0], tokens[-1])) if rank == 2 else (sequences[0], sequences[-1])
        )
        for sequence in range(first, last + 1):
            origin = tokens.start - int(starts[sequence])
            for tile in evaluation.tiles(sequence, heads, range(max(origin, 0), origin + len(tokens))):
                part = evaluation.output(tile, channels, bounded)
                place = (
                    0 if rank == 2 else sequence - first,
                    as_slice(tile.heads, heads.start),
                    as_slice(tile.queries, origin),
                )
                canvas.fill_part(place, part)
                canvas.leave_open(place, evaluation, tile, part)
        if rank == 4:
            return canvas.block(np.asarray)
        return canvas.block(lambda each: each.swapaxes(1, 2).reshape(*chunk_shape(chunk)[:-1], -1)[..., columns])

    def chunk_of(sequence: int, heads: slice, rows: slice) -> Chunk:
        batch, columns = slice(sequence, sequence + 1), slice(heads.start * width, heads.stop * width)
        if rank == 4:
            return batch, heads, rows, slice(0, width)
        return (batch, rows, columns) if rank == 3 else (as_slice(_steps(rows), -int(starts[sequence])), columns)

    chunks = [chunk_of(*each) for each in _head_chunks(attention, width, work)] if described.size else []
    return _AnswerByHeads(described, block, chunks=_joined_if_small(chunks, described, work), evaluation=evaluation)


def scores_answer(
    evaluate: Evaluate, attention: Attention, wanted: ScoreOutput, described: TensorType, work: int
) -> Answer:
    evaluation = evaluate(lambda index: (index[0], index[1], index[2], 0))
    of_hidden = 0.0 if wanted.stage is Stage.PROBABILITIES else -np.inf

    @one_blas_thread()
    def block(chunk: Chunk, bounded: bool) -> Block:
        sequences, heads, queries = map(_steps, chunk[:3])
        canvas = _Canvas((*chunk_shape(chunk)[:3], wanted.columns), described.dtype, bounded)
        for index, sequence in enumerate(sequences):
            for tile in evaluation.tiles(sequence, heads, queries):
                part = evaluation.scores(tile, wanted.stage, bounded)
                rows = (index, as_slice(tile.heads, heads.start), as_slice(tile.queries, queries.start))
                place = (*rows, as_slice(tile.keys))
                if wanted.judges_hidden:
                    canvas.fill(rows, of_hidden)
                canvas.fill_part(place, part)
                canvas.leave_open(rows, evaluation, tile, part)
                if not wanted.judges_hidden:
                    canvas.is_anything[place] |= part.hidden
                    np.copyto(canvas.values[place], 0, where=part.hidden)
        return canvas.block(lambda each: each[..., chunk[3]])

    pieces = _head_chunks(attention, wanted.columns, work) if described.size else []
    chunks: list[Chunk] = [(slice(at, at + 1), heads, rows, slice(0, wanted.columns)) for at, heads, rows in pieces]
    return _AnswerByHeads(described, block, chunks=_joined_if_small(chunks, described, work), evaluation=evaluation)


def _joined_if_small(chunks: list[Chunk], described: TensorType, work: int) -> list[Chunk]:
    return [whole_chunk(described.shape)] if chunks and fits_a_chunk(work) else chunks


def cache_answer(
    node: Node, attention: Attention, dtype: str, operands: list[Operand], described: TensorType
) -> Answer:
    """The tensor is [page, row, head, channel], or [batch, head, row, channel] after any axis for both `operands`."""
    source, pages = Operands(node, attention, dtype), attention.pages

    def block(chunk: Chunk, bounded: bool) -> Block:
        chosen = operands[chunk[0]] if len(chunk) == 5 else operands
        outer, heads, rows = map(_steps, chunk[-4:-1] if pages is None else (chunk[0], chunk[2], chunk[1]))
        if pages is None:
            first = attention.sequences.present_from
            by_sequence = [source.own_origins(each, first[each] + np.asarray(rows)) for each in outer]
            origins = Origins(*map(np.concatenate, zip(*(vars(each).values() for each in by_sequence), strict=True)))
        else:
            origins = source.origins_of_slots(np.add.outer(np.asarray(outer) * pages.size, rows).ravel())

        def arranged(each: Array) -> Array:
            """From [operand, head, sequence and row, channel]."""
            each = each.reshape(len(chosen), len(heads), len(outer), len(rows), -1)
            each = each.swapaxes(1, 2) if pages is None else np.moveaxis(each, 1, 3)
            return each if len(chunk) == 5 else each[0]

        if chosen[0].quantisation is not None:
            return _codes_block(source, chosen[0], heads, origins, Precision.of(node, dtype), arranged, chunk[-1])
        are_copies = all(map(source.is_copied, chosen))
        shape = (len(chosen), len(heads), origins.row.size, chosen[0].new.width)
        canvas = _Canvas(shape, described.dtype, bounded and not are_copies, are_copies)
        for at, operand in enumerate(chosen):
            for index, head in enumerate(heads):
                if are_copies:
                    canvas.fill((at, index), source.copies(operand, head, origins))
                else:
                    held = source.held(operand, head, origins, Precision.of(node, dtype).tracking(bounded))
                    canvas.fill_part((at, index), Part(held, None))
        canvas.is_anything[:, :, ~(origins.is_past | origins.is_new)] = True
        return canvas.block(lambda each: arranged(each)[..., chunk[-1]])

    return Answer(described, block)


def _codes_block(
    source: Operands,
    operand: Operand,
    heads: range,
    origins: Origins,
    precision: Precision,
    arranged: Callable[[Array], Array],
    channels: slice,
) -> Block:
    code_format = source.code_format(operand)
    by_head = [source.codes(operand, head, origins, precision) for head in heads]
    per_element = 2 if code_format.is_packed else 1
    numbers = slice(channels.start * per_element, channels.stop * per_element)
    value, lowest, highest = (
        arranged(np.array([getattr(each, name) for each in by_head]))[..., numbers]
        for name in ("value", "lowest", "highest")
    )
    is_unjudged = arranged(np.tile(~(origins.is_past | origins.is_new), len(heads)))
    return Block(
        code_format.written(value), also_right=lambda actual: is_unjudged | code_format.allows(actual, lowest, highest)
    )

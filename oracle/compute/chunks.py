"""Cuts a tensor into pieces that fit the cache, and works on them in parallel."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from opverify.errors import OutOfTime
from opverify.types.dtypes import Array, Shape

Chunk = tuple[slice, ...]
"""A range on every axis. The chunks of `split` are contiguous in row-major order, unless axes are left uncut."""

_SMALLEST_CHUNK = 1 << 15
"""Fewer elements than this are not worth handing to another thread."""
_LARGEST_CHUNK = 1 << 18
"""With at most this many elements, a chunk's float64 temporaries stay in the cache."""
_COARSENESS = 8
"""How many times larger a coarse chunk is."""
_LONGEST_RUN = 8
"""The most adjacent chunks that one thread is given at once."""
_TEMPORARY_BYTES_PER_ELEMENT = 64
THREADS = min(os.cpu_count() or 1, 8)
_THREAD_NAME = "oracle chunks"
_POOL = ThreadPoolExecutor(THREADS, thread_name_prefix=_THREAD_NAME)
_DEADLINE = ContextVar("deadline", default=math.inf)
Returned = TypeVar("Returned")


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Makes chunks raise OutOfTime after `seconds`. This ends a case whose estimate of work was far too low."""
    token = _DEADLINE.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


@contextmanager
def off_the_clock() -> Iterator[None]:
    """The time that the block takes does not count against `time_limit`."""
    started = time.monotonic()
    try:
        yield
    finally:
        _DEADLINE.set(_DEADLINE.get() + time.monotonic() - started)


def split(shape: Shape, coarse: bool = False, uncut: Sequence[int] = ()) -> Iterator[Chunk]:
    """Cuts `shape` into chunks. Each holds all of the `uncut` axes, however large that makes it."""
    if 0 in shape:
        return
    whole = whole_chunk(shape)
    # Count in cells, where a cell is one position on the axes that may be cut, with all of the uncut axes.
    cells = [1 if axis in uncut else length for axis, length in enumerate(shape)]
    cells_per_chunk = max(_chunk_size(shape, coarse) // math.prod(shape[axis] for axis in uncut), 1)
    if math.prod(cells) <= cells_per_chunk:
        yield whole
        return
    # One axis is cut into even ranges. A chunk holds one position of each earlier axis, and all of each later one.
    axis = next(axis for axis in range(len(cells)) if math.prod(cells[axis + 1 :]) <= cells_per_chunk)
    pieces = math.ceil(cells[axis] / (cells_per_chunk // math.prod(cells[axis + 1 :])))
    step = math.ceil(cells[axis] / pieces)
    for indices in np.ndindex(*cells[:axis]):
        leading = [whole[at] if at in uncut else slice(index, index + 1) for at, index in enumerate(indices)]
        for start in range(0, shape[axis], step):
            yield (*leading, slice(start, min(start + step, shape[axis])), *whole[axis + 1 :])


def _chunk_size(shape: Shape, coarse: bool) -> int:
    # A modest output may still read a large input, so it too is shared among the threads.
    threads = 1 if _is_nested() else THREADS
    share = max(math.ceil(math.prod(shape) / threads), _SMALLEST_CHUNK)
    return min(share, _LARGEST_CHUNK * _COARSENESS if coarse else _LARGEST_CHUNK)


def tiles(shape: Shape, uncut: Sequence[int] = ()) -> Iterator[Chunk]:
    """Like `split`, but the chunks are about square, which is the shape for which a matrix product reads least."""
    if uncut or 0 in shape or fits_a_chunk(math.prod(shape)):
        yield from split(shape, uncut=uncut)
        return
    *leading, columns = shape
    rows = max(leading, default=1)
    strips = math.ceil(columns / max(math.isqrt(_LARGEST_CHUNK), _LARGEST_CHUNK // rows))
    for start, stop in pairwise(columns * strip // strips for strip in range(strips + 1)):
        for *chunk, cut in split((*leading, stop - start)):
            yield (*chunk, slice(start + cut.start, start + cut.stop))


def runs(count: int, width: int, most: int | None = None) -> list[slice]:
    """Cuts `count` rows of `width` elements into even runs of at most `most` elements, or else of a chunk.

    A run has at least one row, and even no rows make one run.
    """
    pieces = max(math.ceil(count / max((most or _LARGEST_CHUNK) // max(width, 1), 1)), 1)
    return [slice(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]


def fits_a_chunk(size: int) -> bool:
    return size <= _LARGEST_CHUNK


def is_shared(shape: Shape) -> bool:
    """Whether a tensor of this shape is large enough to be shared among threads."""
    return math.prod(shape) > _SMALLEST_CHUNK


def whole_chunk(shape: Shape) -> Chunk:
    return tuple(slice(0, length) for length in shape)


def chunk_shape(chunk: Chunk) -> Shape:
    return tuple(part.stop - part.start for part in chunk)


def as_slice(steps: range, origin: int = 0) -> slice:
    return slice(steps.start - origin, steps.stop - origin)


def overlap(first: range | slice, second: range | slice) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def counted_from(chunk: Chunk, around: Chunk) -> Chunk:
    """Where `chunk` lies in an array that holds only the chunk `around` it."""
    return tuple(slice(cut.start - of.start, cut.stop - of.start) for cut, of in zip(chunk, around, strict=True))


def within(array: Array, chunk: Chunk) -> Array:
    """A view of the chunk that stays an array when it is a scalar."""
    return array[chunk] if chunk else array


def spread_over(array: Array, chunk: Chunk) -> Array:
    """The part of `array` that broadcasts to `chunk`."""
    return within(array, tuple(part if n != 1 else slice(None) for part, n in zip(chunk, array.shape, strict=True)))


def each_chunk(
    shape: Shape, job: Callable[[Chunk], Returned], coarse: bool = False, uncut: Sequence[int] = ()
) -> Iterator[Returned]:
    """Yields `job` of every chunk of `shape`, in order.

    Ask for `coarse` chunks if the job makes no temporaries: handing out chunks is then much of its cost.
    """
    return in_parallel(list(split(shape, coarse, uncut)), job, 1 if coarse else _LONGEST_RUN)


def anywhere(array: Array, test: Callable[[Array], Array]) -> bool:
    """Whether `test` marks any element."""
    return any(each_chunk(array.shape, lambda chunk: test(within(array, chunk)).any(), coarse=True))


def run_all(jobs: Iterator[object]) -> None:
    """Runs the jobs of `each_chunk` or `in_parallel` for their effects alone."""
    for _ in jobs:
        pass


def in_parallel(chunks: list[Chunk], job: Callable[[Chunk], Returned], longest_run: int = 1) -> Iterator[Returned]:
    """Yields `job` of every chunk, in order.

    Only a few chunks are queued ahead, so that the caller can stop early and other callers get a turn.
    """
    deadline = _DEADLINE.get()

    def run(chunk: Chunk) -> Returned:
        if time.monotonic() > deadline:
            raise OutOfTime("the oracle did not finish within the limit, which is three times case_timeout")
        with np.errstate(all="ignore"):
            return job(chunk)

    if len(chunks) < 2 or _is_nested():
        yield from map(run, chunks)
        return
    _keep_freed_memory()
    pending: deque[Future[list[Returned]]] = deque()
    try:
        for neighbours in _runs(chunks, longest_run):
            pending.append(_POOL.submit(list, map(run, neighbours)))
            if len(pending) > 2 * THREADS:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _is_nested() -> bool:
    """Whether this is one of the pool's threads. It must run its chunks itself, or the pool could deadlock."""
    return threading.current_thread().name.startswith(_THREAD_NAME)


@cache
def _keep_freed_memory() -> None:
    """Allocates and frees one large block, so that glibc keeps the memory that chunks free from then on.

    glibc keeps up to twice the largest block that it has unmapped. If that is less than a chunk's temporaries,
    every chunk faults its pages in again, which takes longer than its work.
    """
    np.empty(_LARGEST_CHUNK * _TEMPORARY_BYTES_PER_ELEMENT, np.uint8)


def _runs(chunks: list[Chunk], longest: int) -> Iterator[list[Chunk]]:
    """Gives adjacent chunks to one thread, so that each huge page is zeroed once.

    The first runs are short so that a miss shows early, and the last so that the threads end together.
    """
    start = 0
    while start < len(chunks):
        growing, shrinking = start // THREADS, (len(chunks) - start) // (2 * THREADS)
        length = max(min(growing, shrinking, longest), 1)
        yield chunks[start : start + length]
        start += length

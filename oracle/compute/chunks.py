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

_SMALLEST_CHUNK, _LARGEST_CHUNK = 1 << 15, 1 << 18
_COARSENESS = _LONGEST_RUN = 8
_THREADS = min(os.cpu_count() or 1, 8)
_THREAD_NAME = "oracle chunks"
_POOL = ThreadPoolExecutor(_THREADS, thread_name_prefix=_THREAD_NAME)
_DEADLINE = ContextVar("deadline", default=math.inf)
Returned = TypeVar("Returned")


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Work is estimated beforehand; this ends a case whose estimate was far too low."""
    token = _DEADLINE.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def split(shape: Shape, coarse: bool = False, uncut: Sequence[int] = ()) -> Iterator[Chunk]:
    """Every chunk holds all of the `uncut` axes, however large that makes it."""
    if 0 in shape:
        return
    whole = whole_chunk(shape)
    # A modest output may still read a large input, so it too is shared among the threads.
    share = max(math.ceil(math.prod(shape) / (1 if _is_nested() else _THREADS)), _SMALLEST_CHUNK)
    most = min(share, _LARGEST_CHUNK * (_COARSENESS if coarse else 1))
    most = max(most // math.prod(shape[axis] for axis in uncut), 1)
    free = [1 if axis in uncut else length for axis, length in enumerate(shape)]
    if math.prod(free) <= most:
        yield whole
        return
    axis = next(axis for axis in range(len(free)) if math.prod(free[axis + 1 :]) <= most)
    pieces = math.ceil(free[axis] / (most // math.prod(free[axis + 1 :])))
    step = math.ceil(free[axis] / pieces)
    for indices in np.ndindex(*free[:axis]):
        leading = [whole[at] if at in uncut else slice(index, index + 1) for at, index in enumerate(indices)]
        for start in range(0, shape[axis], step):
            yield (*leading, slice(start, min(start + step, shape[axis])), *whole[axis + 1 :])


def tiles(shape: Shape, uncut: Sequence[int] = ()) -> Iterator[Chunk]:
    """As `split`, but about as wide as they are high: a product's tile reads one input for each of its sides."""
    if uncut or 0 in shape or fits_a_chunk(math.prod(shape)):
        yield from split(shape, uncut=uncut)
        return
    *leading, columns = shape
    rows = max(leading, default=1)
    strips = math.ceil(columns / max(math.isqrt(_LARGEST_CHUNK), _LARGEST_CHUNK // rows))
    for start, stop in pairwise(columns * strip // strips for strip in range(strips + 1)):
        for *chunk, cut in split((*leading, stop - start)):
            yield (*chunk, slice(start + cut.start, start + cut.stop))


def fits_a_chunk(size: int) -> bool:
    return size <= _LARGEST_CHUNK


def is_shared(shape: Shape) -> bool:
    """Whether several threads may work on it."""
    return math.prod(shape) > _SMALLEST_CHUNK


def whole_chunk(shape: Shape) -> Chunk:
    return tuple(slice(0, length) for length in shape)


def chunk_shape(chunk: Chunk) -> Shape:
    return tuple(part.stop - part.start for part in chunk)


def within(array: Array, chunk: Chunk) -> Array:
    """A view of the chunk that stays an array when it is a scalar."""
    return array[chunk] if chunk else array


def spread_over(array: Array, chunk: Chunk) -> Array:
    """The part of `array` that broadcasts to `chunk`."""
    return within(array, tuple(part if n != 1 else slice(None) for part, n in zip(chunk, array.shape, strict=True)))


def each_chunk(
    shape: Shape, job: Callable[[Chunk], Returned], coarse: bool = False, uncut: Sequence[int] = ()
) -> Iterator[Returned]:
    """`coarse` chunks suit a job that makes no temporaries, for which handing out a chunk is much of the cost."""
    return in_parallel(list(split(shape, coarse, uncut)), job, 1 if coarse else _LONGEST_RUN)


def in_parallel(chunks: list[Chunk], job: Callable[[Chunk], Returned], longest_run: int = 1) -> Iterator[Returned]:
    """`job` of every chunk, in order. Little is handed out ahead, so a caller can stop early and others get a turn."""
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
            if len(pending) > 2 * _THREADS:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _is_nested() -> bool:
    """A job that has chunks of its own must not wait for the threads that it is holding up."""
    return threading.current_thread().name.startswith(_THREAD_NAME)


@cache
def _keep_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block that it has unmapped, and gives back the rest.

    Until that exceeds a chunk's temporaries, every chunk faults its pages in anew, which takes longer than its work.
    """
    np.empty(_LARGEST_CHUNK * 64, np.uint8)


def _runs(chunks: list[Chunk], longest: int) -> Iterator[list[Chunk]]:
    """Neighbours go to one thread, since two that first touch the same huge page both clear it.

    The first runs are short so that a miss shows early, and the last so that the threads end together.
    """
    start = 0
    while start < len(chunks):
        length = max(min(start // _THREADS, (len(chunks) - start) // (2 * _THREADS), longest), 1)
        yield chunks[start : start + length]
        start += length

"""Cuts a tensor into pieces that fit the cache, and works on them in parallel."""

import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from opverify.dtypes import Array, Shape
from opverify.errors import OutOfTime

Box = tuple[slice, ...]
"""A range on every axis. The boxes of `split` are contiguous in row-major order."""

_SMALLEST_BOX, _LARGEST_BOX = 1 << 15, 1 << 18
_THREADS = min(os.cpu_count() or 1, 8)
_THREAD_NAME = "oracle boxes"
_POOL = ThreadPoolExecutor(_THREADS, thread_name_prefix=_THREAD_NAME)
_DEADLINE = ContextVar("deadline", default=math.inf)
Result = TypeVar("Result")


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Work is estimated beforehand; this ends a case whose estimate was far too low."""
    token = _DEADLINE.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def split(shape: Shape, coarse: bool = False) -> Iterator[Box]:
    if 0 in shape:
        return
    whole = tuple(slice(0, length) for length in shape)
    # A modest output may still read a large input, so it too is shared among the threads.
    most = min(max(math.ceil(math.prod(shape) / _THREADS), _SMALLEST_BOX), _LARGEST_BOX * (8 if coarse else 1))
    if math.prod(shape) <= most:
        yield whole
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    pieces = math.ceil(shape[axis] / (most // math.prod(shape[axis + 1 :])))
    step = math.ceil(shape[axis] / pieces)
    for leading in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            cut = slice(start, min(start + step, shape[axis]))
            yield (*(slice(index, index + 1) for index in leading), cut, *whole[axis + 1 :])


def box_shape(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def within(array: Array, box: Box) -> Array:
    """A view of the box that stays an array when it is a scalar."""
    return array[box] if box else array


def each_box(shape: Shape, job: Callable[[Box], Result], coarse: bool = False) -> Iterator[Result]:
    """`job` of every box, in order. Work is handed out in rounds, so a caller can stop early.

    `coarse` boxes suit a job that makes no temporaries, for which handing out a box is much of the cost.
    """

    deadline = _DEADLINE.get()

    def run(box: Box) -> Result:
        if time.monotonic() > deadline:
            raise OutOfTime("the oracle did not finish within the limit, which is three times case_timeout")
        with np.errstate(all="ignore"):
            return job(box)

    boxes = split(shape, coarse)
    while batch := list(itertools.islice(boxes, 16 * _THREADS)):
        # A job that calls this again must not wait for the threads that it is holding up.
        is_nested = threading.current_thread().name.startswith(_THREAD_NAME)
        yield from map(run, batch) if len(batch) == 1 or is_nested else _POOL.map(run, batch)

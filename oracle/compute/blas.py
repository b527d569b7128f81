"""Shares many modest matrix products among the oracle's threads, and keeps BLAS from starting threads of its own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from opverify.oracle.compute.chunks import Chunk, Returned, in_parallel

_LOCK = threading.RLock()
_limits: list[Any] = []
"""A stack with one limit for each user of `one_blas_thread`.

Users leave in any order, so each pops the top limit and not its own. The last one out then restores the original.
"""
_controller = cache(ThreadpoolController)


def each_product(chunks: list[Chunk], job: Callable[[Chunk], Returned]) -> Iterator[Returned]:
    """Yields `job` of every chunk, in order. A single chunk keeps BLAS's own threads."""
    if len(chunks) < 2:
        yield from in_parallel(chunks, job)
        return
    with one_blas_thread():
        yield from in_parallel(chunks, job)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """OpenBLAS runs one threaded product at a time, and its idle threads spin on the cores that others need."""
    with _LOCK:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LOCK:
            _limits.pop().restore_original_limits()

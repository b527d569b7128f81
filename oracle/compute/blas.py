"""Shares many modest matrix products among the oracle's threads, and keeps BLAS from starting threads of its own."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from opverify.oracle.compute.chunks import Chunk, Returned, in_parallel

_LOCK = threading.RLock()
_limits: list[Any] = []
"""One entry for each user of `one_blas_thread`. The first is the limit, which the last user to leave lifts."""
_LIMITER = ThreadPoolExecutor(1, "BLAS limits")
"""Once a thread has limited OpenBLAS, threadpoolctl 3.8 ignores every other thread, so one does it for all."""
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
        _limits.append(None if _limits else _LIMITER.submit(_controller().limit, limits=1, user_api="blas").result())
    try:
        yield
    finally:
        with _LOCK:
            if limit := _limits.pop():
                _LIMITER.submit(limit.restore_original_limits).result()

"""Shares many modest matrix products among the oracle's threads, and keeps BLAS from starting threads of its own."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

from oracle.boxes import Box, Result, in_parallel

_LOCK = threading.RLock()
_found: list[int] = []
"""The number of threads that each holder of `_one_thread` found."""


def each_product(boxes: list[Box], job: Callable[[Box], Result]) -> Iterator[Result]:
    """`job` of every box, in order. A lone one is left to BLAS's threads."""
    if len(boxes) < 2:
        yield from in_parallel(boxes, job)
        return
    with _one_thread():
        yield from in_parallel(boxes, job)


@contextmanager
def _one_thread() -> Iterator[None]:
    """OpenBLAS runs one threaded product at a time, and its idle threads spin on the cores that others need."""
    get_threads, set_threads = _thread_controls()
    with _LOCK:
        _found.append(get_threads())
        set_threads(1)
    try:
        yield
    finally:
        with _LOCK:
            set_threads(_found.pop())


@cache
def _thread_controls() -> tuple[Callable[[], int], Callable[[int], Any]]:
    """Those of the OpenBLAS that numpy links to. Any other BLAS is left as it is, which only costs time."""
    for name in ("scipy_openblas_{}_num_threads64_", "openblas_{}_num_threads"):
        with suppress(ImportError, OSError, AttributeError):
            library = ctypes.CDLL(import_module("numpy._core._multiarray_umath").__file__)
            return getattr(library, name.format("get")), getattr(library, name.format("set"))
    return lambda: 1, lambda threads: None

"""A cache for tables, bounded by their bytes and not by their number."""

from collections.abc import Callable
from threading import Lock
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached

Function = TypeVar("Function", bound=Callable[..., Any])
_CACHE_BYTES = 32 << 20
_ENTRY_OVERHEAD = 2048
"""Bytes counted for an entry's key and Python objects, so that tiny tables cannot pile up without limit."""


def _bytes_of(table: object) -> int:
    return _ENTRY_OVERHEAD + sum(array.nbytes for array in vars(table).values())


def array_cache(function: Function) -> Function:
    """Caches a function that returns a dataclass of arrays. Callers share the arrays and must not change them."""
    return cast(Function, cached(LRUCache(_CACHE_BYTES, getsizeof=_bytes_of), lock=Lock())(function))

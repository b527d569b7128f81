"""A cache for tables, bounded by their bytes and not by their number."""

from collections.abc import Callable
from threading import Lock
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached

Function = TypeVar("Function", bound=Callable[..., Any])
_CACHE_BYTES = 32 << 20
_ENTRY_OVERHEAD = 2048


def _bytes_of(table: object) -> int:
    return _ENTRY_OVERHEAD + sum(array.nbytes for array in vars(table).values())


def array_cache(function: Function) -> Function:
    """For a function that returns a dataclass of arrays, which callers must not change."""
    return cast(Function, cached(LRUCache(_CACHE_BYTES, getsizeof=_bytes_of), lock=Lock())(function))

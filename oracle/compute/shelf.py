"""Keeps intermediate results that are costly to make again, as far as a fixed amount of memory goes."""

import itertools
import threading
from collections.abc import Callable, Hashable
from enum import IntEnum
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

_MOST_BYTES = 176 << 20
"""On all shelves together, however many threads, readings and suspects are at work."""
_LOCK = threading.RLock()
_CLOCK = itertools.count()


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Item = TypeVar("Item", bound=Sized)


class Need(IntEnum):
    """When the pieces will be asked for again."""

    PERHAPS = 0
    """By a suspect of the diagnosis, if it gets that far."""
    LATER = 1
    """By the next pass over an output."""
    NOW = 2
    """By the next chunks."""


class Shelf(Generic[Item]):
    """The pieces of one result, which are asked for again and again in the same order.

    It takes room from the shelves that are needed less, or as much and were used longer ago. It never gives up a piece
    of its own for another, since every piece would then be gone just before its next turn.
    """

    _all_bytes = 0

    def __init__(self, need: Need = Need.NOW) -> None:
        self._need = need
        self._items: dict[Hashable, Item] = {}
        self._bytes = 0
        self._last_used = 0

    def get(self, key: Hashable, compute: Callable[[], Item]) -> Item:
        if (item := self.find(key)) is None:
            item = compute()
            self.offer(key, item)
        return item

    def find(self, key: Hashable) -> Item | None:
        self._last_used = next(_CLOCK)
        return self._items.get(key)

    def offer(self, key: Hashable, item: Item) -> None:
        with _LOCK:
            if key not in self._items and self._make_room(Shelf._all_bytes + item.nbytes - _MOST_BYTES):
                _SHELVES.add(self)
                self._items[key] = item
                self._count(item.nbytes)

    def _make_room(self, excess: int) -> bool:
        if excess <= 0:
            return True
        yielding = [shelf for shelf in _SHELVES if shelf._need <= self._need and shelf is not self]
        if excess > sum(shelf._bytes for shelf in yielding):
            return False
        for shelf in sorted(yielding, key=lambda shelf: (shelf._need, shelf._last_used)):
            # The latest pieces go first.
            while excess > 0 and shelf._items:
                freed = shelf._items.popitem()[1].nbytes
                shelf._count(-freed)
                excess -= freed
        return True

    def _count(self, nbytes: int) -> None:
        with _LOCK:
            self._bytes += nbytes
            Shelf._all_bytes += nbytes

    def __del__(self) -> None:
        if self._bytes:
            self._count(-self._bytes)


_SHELVES: WeakSet[Shelf[Any]] = WeakSet()

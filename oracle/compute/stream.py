"""Pieces of a result that can only be worked out in order, and that are too many to hold all at once."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Generic, TypeVar

import numpy as np

from opverify.oracle.compute.shelf import Need, Shelf
from opverify.types.dtypes import Array

Lane = TypeVar("Lane", bound=Hashable)
Key = TypeVar("Key", bound=Hashable)


class Stream(Generic[Lane, Key]):
    """Asking for the pieces lane by lane, in their order, costs one run. An earlier one may start its lane again."""

    def __init__(
        self, run: Callable[[Lane], Iterator[Mapping[Key, Array]]], is_small: Callable[[Key], bool], need: Need
    ) -> None:
        """`run` yields the pieces of a lane, a few at a time. Those that are small are never given up."""
        self._run, self._is_small = run, is_small
        self._small: dict[tuple[Lane, Key], Array] = {}
        self._shelf: Shelf[Array] = Shelf(need)
        self._lock = threading.Lock()
        self._lane: Lane | None = None
        self._ahead: Iterator[Mapping[Key, Array]] = iter(())
        self._latest: Mapping[Key, Array] = {}
        self._passed: set[Key] = set()

    @np.errstate(all="ignore")
    def piece(self, lane: Lane, key: Key) -> Array:
        with self._lock:
            if (found := self._small.get((lane, key))) is not None:
                return found
            if (found := self._shelf.find((lane, key))) is not None:
                return found
            if lane != self._lane or (key in self._passed and key not in self._latest):
                self._lane, self._ahead, self._latest, self._passed = lane, self._run(lane), {}, set()
            while key not in self._latest:
                self._advance(lane)
            return self._latest[key]

    def _advance(self, lane: Lane) -> None:
        # If the run raises, it is over, and the lane has to start again.
        self._lane, self._latest = None, {}
        self._latest = next(self._ahead)
        self._lane = lane
        for key, piece in self._latest.items():
            self._passed.add(key)
            if self._is_small(key):
                self._small[lane, key] = piece
            else:
                self._shelf.offer((lane, key), piece)

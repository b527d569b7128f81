"""A `cached_property` that is computed once, and makes only the users of the same object wait for it.

Python 3.11's has one lock for all objects of a class, so a small case would wait while a large one is judged. Later
ones have no lock, so the threads that share a case would each compute it.
"""

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

__all__ = ["cached_property"]


class _LockedPerObject(functools.cached_property[Any]):
    def __init__(self, compute: Callable[[Any], Any]) -> None:
        super().__init__(compute)
        # By the object's id, and not in the object, which may be copied or pickled.
        self._locks: WeakValueDictionary[int, threading.RLock] = WeakValueDictionary()
        self._finding_lock = threading.Lock()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with self._finding_lock:
            lock = self._locks.setdefault(id(instance), threading.RLock())
        with lock:
            stored, name = vars(instance), str(self.attrname)
            if name not in stored:
                stored[name] = self.func(instance)
            return stored[name]


if TYPE_CHECKING:
    # Only under this name does mypy let it stand in for an attribute or a property.
    from functools import cached_property
else:
    cached_property = _LockedPerObject

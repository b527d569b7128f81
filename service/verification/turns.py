"""Large cases take turns, which bounds memory and leaves a core for the small ones."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_PATIENCE_SECONDS = 1.0
"""After this long on a device, a case no longer holds up the next one."""
_LOOKS_PER_PATIENCE = 4
"""Nothing announces that a case has stalled, so those that wait look again this often."""


@dataclass
class _Turn:
    nbytes: int
    on_device_since: float | None = None

    @property
    def is_stalled(self) -> bool:
        since = self.on_device_since
        return since is not None and time.monotonic() - since > _PATIENCE_SECONDS


class Turns:
    """One case at a time, except beside cases that are stalled on a device, while all fit in `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._by_thread: dict[int, _Turn] = {}
        self._changed = threading.Condition()
        # Only the first in line may start, so that smaller cases do not overtake a larger one for ever.
        self._first_in_line = threading.Lock()

    @contextmanager
    def take(self, nbytes: int) -> Iterator[None]:
        with self._first_in_line, self._changed:
            while not self._may_start(nbytes):
                self._changed.wait(_PATIENCE_SECONDS / _LOOKS_PER_PATIENCE)
            self._by_thread[threading.get_ident()] = _Turn(nbytes)
        try:
            yield
        finally:
            with self._changed:
                del self._by_thread[threading.get_ident()]
                self._changed.notify()

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Notes that this thread's case waits for a device. A small case holds no turn, so nothing changes."""
        turn = self._by_thread.get(threading.get_ident(), _Turn(0))
        turn.on_device_since = time.monotonic()
        try:
            yield
        finally:
            turn.on_device_since = None

    def _may_start(self, nbytes: int) -> bool:
        others = self._by_thread.values()
        fits = nbytes + sum(turn.nbytes for turn in others) <= self._max_bytes
        return not others or (fits and all(turn.is_stalled for turn in others))

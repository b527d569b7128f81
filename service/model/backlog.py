"""Judges nodes in a thread, while the candidate is already running the next ones."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from opverify.types.run import Result

_MOST_NODES = 64
_MOST_BYTES = 16 << 20


class Backlog:
    """Jobs run in their order. What one of them raises is raised by a later `add`, or by its own Future."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "judging")
        self._waiting: deque[tuple[Future[Result], int]] = deque()
        self._bytes = 0

    def add(self, job: Callable[[], Result], nbytes: int) -> Future[Result]:
        """`nbytes` is what the job keeps in memory. This waits while the jobs hold too much."""
        future = self._thread.submit(job)
        self._waiting.append((future, nbytes))
        self._bytes += nbytes
        while self._waiting and (self._is_full or self._waiting[0][0].done()):
            oldest, freed = self._waiting.popleft()
            self._bytes -= freed
            oldest.result()
        return future

    def finish(self) -> None:
        for future, _ in self._waiting:
            future.result()

    def close(self) -> None:
        """Drops the jobs that have not begun."""
        self._thread.shutdown(cancel_futures=True)

    @property
    def _is_full(self) -> bool:
        return len(self._waiting) > _MOST_NODES or self._bytes > _MOST_BYTES

"""Runs a command's cases in threads, so that Ctrl-C or a cancelled run ends it even while a candidate hangs."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_POLL_SECONDS = 0.5


class Background:
    """`while_waiting` is called now and then during a slow job, and may raise to stop the wait."""

    def __init__(self, threads: int, while_waiting: Callable[[], None] = lambda: None) -> None:
        # Unlike those of a ThreadPoolExecutor, these threads are not waited for when the process ends.
        self._pool = ThreadPool(threads)
        self.while_waiting = while_waiting

    def map(self, job: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """In the order of `items`."""
        queued = [self._pool.apply_async(job, (item,)) for item in items]
        for pending in queued:
            yield self._wait(pending)

    def run(self, job: Callable[[], Outcome]) -> Outcome:
        return self.start(job)()

    def start(self, job: Callable[[], Outcome]) -> Callable[[], Outcome]:
        """Returns a function that waits for the outcome."""
        return partial(self._wait, self._pool.apply_async(job))

    def close(self) -> None:
        """Drops the jobs that have not begun."""
        self._pool.terminate()

    def _wait(self, pending: AsyncResult[Outcome]) -> Outcome:
        pending.wait(_POLL_SECONDS)
        while not pending.ready():
            self.while_waiting()
            pending.wait(_POLL_SECONDS)
        return pending.get()

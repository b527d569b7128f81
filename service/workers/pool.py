"""Runs an object's methods in child processes, because a driver can abort or hang and the server must not."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from opverify.errors import CandidateError, DeviceLost, OpverifyError, Stopped, WorkerCrashed, WorkerTimedOut
from opverify.service.workers.processes import IN_OWN_GROUP, describe_status, kill_descendants, kill_group

DuringCall = Callable[[], contextlib.AbstractContextManager[None]]
"""Makes a context that is entered for as long as a call waits for a worker or runs in it."""
_WATCH_INTERVAL_SECONDS = 0.1
_PIPE_BYTES = 1 << 20


class Worker:
    """One child that holds an instance of `target`, written as "module:Class"."""

    def __init__(self, target: str, *arguments: str) -> None:
        # -P keeps the modules in the user's current folder from shadowing those that the worker imports.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "opverify.service.workers.child", str(os.getpid()), target, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pipesize=_PIPE_BYTES,
            **IN_OWN_GROUP,
        )
        self.started = time.monotonic()
        self._deadline = float("inf")
        self._timed_out = False
        threading.Thread(target=self._watch, name="worker deadline", daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    @property
    def is_busy(self) -> bool:
        return self._deadline < float("inf")

    def call(self, method: str, arguments: tuple[Any, ...], timeout: float) -> Any:
        assert self.process.stdin and self.process.stdout
        self._deadline = time.monotonic() + timeout
        try:
            pickle.dump((method, arguments), self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
            reply, must_restart = pickle.load(self.process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.close()
            raise self._why_it_died(timeout) from None
        except BaseException:
            # An interrupted call would leave its reply in the pipe for the next caller.
            self.close()
            raise
        finally:
            self._deadline = float("inf")
        if self._timed_out:
            # Its children are killed first, so a worker may still report that. It must not get the next case.
            self.close()
            raise self._why_it_died(timeout)
        if must_restart:
            self.close()
        if isinstance(reply, OpverifyError):
            raise reply
        return reply

    def close(self) -> None:
        self._kill()
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout):
            with contextlib.suppress(OSError):
                assert pipe
                pipe.close()

    def _kill(self) -> None:
        # Once the process has been waited for, its id may be another's.
        if self.process.returncode is None:
            kill_descendants(self.process.pid)
            kill_group(self.process.pid)
        self.process.kill()

    def _watch(self) -> None:
        while self.is_alive:
            if time.monotonic() > self._deadline:
                self._timed_out = True
                self._kill()
            time.sleep(_WATCH_INTERVAL_SECONDS)
        # A worker that crashed has left its children behind.
        kill_group(self.process.pid)

    def _why_it_died(self, timeout: float) -> CandidateError:
        if self._timed_out:
            return WorkerTimedOut(
                f"no result within the limit of {timeout:g} s (case_timeout); the worker was restarted"
            )
        return WorkerCrashed(
            f"the worker process crashed ({describe_status(self.process.returncode)}) and was restarted"
        )


class WorkerPool:
    """Up to `size` workers, started when first needed and again after one has died."""

    _last_failure = 0.0
    """When a worker of any pool last crashed, hung or lost its device. That may have reset the GPU for all."""

    def __init__(
        self, target: str, *arguments: str, size: int, timeout: float, during_call: DuringCall = contextlib.nullcontext
    ) -> None:
        self._command, self._timeout, self._during_call = (target, *arguments), timeout, during_call
        self._slots = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._is_closed = False
        self.workers: set[Worker] = set()

    def call(self, method: str, *arguments: Any, extra_seconds: float = 0) -> Any:
        with self._during_call(), self._slots:
            while True:
                worker = self._take()
                try:
                    return worker.call(method, arguments, self._timeout + extra_seconds)
                except CandidateError as failure:
                    self._refuse_if_closed()
                    if isinstance(failure, DeviceLost) and worker.started < WorkerPool._last_failure:
                        # Another case may be to blame. A worker that is younger than that failure decides.
                        continue
                    if isinstance(failure, DeviceLost | WorkerCrashed | WorkerTimedOut):
                        WorkerPool._last_failure = time.monotonic()
                    raise
                finally:
                    with self._lock:
                        self._idle.append(worker)

    def close(self) -> None:
        """Calls in progress and later ones raise Stopped."""
        with self._lock:
            self._is_closed = True
            for worker in self.workers:
                worker.close()

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise Stopped("opverify is shutting down") from None

    def _take(self) -> Worker:
        with self._lock:
            self._refuse_if_closed()
            while self._idle:
                # The most recently used first, since it has compiled the pipelines that were needed last.
                if (worker := self._idle.pop()).is_alive:
                    return worker
                worker.close()
                self.workers.discard(worker)
            worker = Worker(*self._command)
            self.workers.add(worker)
            return worker

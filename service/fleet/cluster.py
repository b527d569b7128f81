"""The server's connection to a Dask scheduler: who is there, and single attempts to call them."""

import logging
import operator
import pickle
import pkgutil
import threading
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dask.task_spec import Task
from distributed import Client, KilledWorker

from opverify.errors import CandidateError, OpverifyError, Stopped
from opverify.service.fleet import host
from opverify.service.fleet.edition import edition
from opverify.service.fleet.relay import ATTACH, TASK_PREFIX, TOPIC, Relay
from opverify.service.fleet.scheduler import OwnScheduler
from opverify.service.fleet.security import Endpoint

_LOOK_SECONDS = 0.2
_CONNECT_SECONDS = 30
_CLOSE_SECONDS = 2
_log = logging.getLogger(__name__)


class Withdrawn(Exception):
    """The attempt has ended through no fault of the call: its workers have left, or the scheduler has."""


class WorkerLost(Exception):
    """The worker went down while it held the call."""

    def __init__(self, name: str, had_started: bool) -> None:
        self.name = name
        self.had_started = had_started
        """Known only if the call was to announce its start."""


@dataclass
class _Attempt:
    reply: Future[bytes] = field(default_factory=Future)
    has_started: bool = False


class Cluster:
    def __init__(
        self, endpoint: Endpoint, own: OwnScheduler | None, on_workers: Callable[[dict[str, str]], None]
    ) -> None:
        """`on_workers` gets each worker's name by its address, whenever that changes. It must not block."""
        self._endpoint, self._own, self._on_workers = endpoint, own, on_workers
        self._workers: dict[str, str] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._closed = threading.Event()

    def open(self) -> None:
        self._connect()
        threading.Thread(target=self._stay_connected, name="fleet connection", daemon=True).start()

    def attempt(
        self,
        call: Callable[[], Any],
        workers: Collection[str],
        *,
        is_bulk: bool = False,
        is_timed: bool = False,
        announces_start: bool = False,
    ) -> Any:
        """What `call` returns on the least busy of `workers`. Raises Withdrawn, WorkerLost or CandidateError."""
        # Dask estimates how busy a worker is from the durations of the tasks with the same first words.
        key = f"{TASK_PREFIX}-{'bulk' if is_bulk else 'small'}-{uuid.uuid4().hex}"
        client, task = self._client, None
        attempt = self._attempts[key] = _Attempt()
        # The function goes by its name, because a task that cannot be unpickled ends a worker that lacks opverify.
        function = Task(None, pkgutil.resolve_name, f"{host.__name__}:{host.answer.__name__}")
        arguments = client.id, key, edition(), announces_start, pickle.dumps(call, pickle.HIGHEST_PROTOCOL)
        resources = {name: 1 for name, is_needed in ((host.BULK, is_bulk), (host.TIMING, is_timed)) if is_needed}
        try:
            try:
                task = client.submit(
                    operator.call,
                    function,
                    *arguments,
                    key=key,
                    workers=list(workers),
                    resources=resources,
                    priority=0 if is_bulk else 1,
                    fifo_timeout=0,
                )
            except Exception:
                # Dask raises a plain Exception if the client has closed.
                if client.status == "running":
                    raise
                self._closed.wait(_LOOK_SECONDS)
                raise Withdrawn from None
            while not wait([attempt.reply], _LOOK_SECONDS).done:
                self._raise_if_ended(attempt, task, workers)
            return pickle.loads(attempt.reply.result())
        finally:
            del self._attempts[key]
            if task is not None:
                task.release()

    def close(self) -> None:
        self._closed.set()
        self._disconnect()

    def _raise_if_ended(self, attempt: _Attempt, task: Any, workers: Collection[str]) -> None:
        if self._closed.is_set():
            raise Stopped("opverify is shutting down")
        # In this order: the scheduler reports a reply before a failure, and a failure before the worker's leaving.
        has_workers = any(each in self._workers for each in workers)
        status = task.status
        if attempt.reply.done():
            return
        if status == "error":
            try:
                failure = task.exception()
            except Exception:
                raise Withdrawn from None
            if isinstance(failure, KilledWorker):
                raise WorkerLost(host.host_name(failure.last_worker.name), attempt.has_started)
            raise CandidateError(f"{type(failure).__name__}: {failure}")
        if status == "cancelled" or not has_workers:
            raise Withdrawn

    def _connect(self) -> None:
        try:
            self._client = client = Client(
                str(self._endpoint),
                security=self._endpoint.security(),
                set_as_default=False,
                direct_to_workers=False,
                timeout=_CONNECT_SECONDS,
            )
            self._connection = client.scheduler_comm
            client.subscribe_topic(TOPIC, self._on_event)
            client.register_plugin(Relay())
            client.sync(getattr(client.scheduler, ATTACH), client=client.id, edition=edition())
        except ImportError as problem:
            self._disconnect()
            raise OpverifyError(f"the scheduler at {self._endpoint} needs opverify installed: {problem}") from None
        except OSError as problem:
            self._disconnect()
            raise OpverifyError(f"cannot use the scheduler at {self._endpoint}: {problem}") from None

    def _disconnect(self) -> None:
        self._set_workers({})
        self._connection = None
        # There may be no client yet, and one whose scheduler is gone closes with any of several errors.
        with suppress(Exception):
            self._client.close(timeout=_CLOSE_SECONDS)

    def _stay_connected(self) -> None:
        while not self._closed.wait(_LOOK_SECONDS):
            # A client that reconnects by itself gets a new connection, on which the scheduler does not know it.
            if self._connection is not None and self._client.scheduler_comm is self._connection:
                continue
            _log.warning("the scheduler at %s is gone; connecting again", self._endpoint)
            self._disconnect()
            try:
                if self._own and not self._closed.is_set():
                    self._own.revive()
                self._connect()
            except Exception as problem:
                _log.warning("%s", problem)
                self._closed.wait(_CLOSE_SECONDS)

    def _on_event(self, event: tuple[Any, ...]) -> None:
        match event:
            case "workers", names:
                self._set_workers(names)
            case "refused", name, reason:
                _log.warning("host %r is refused: %s", name, reason)
            case "started", key if attempt := self._attempts.get(key):
                attempt.has_started = True
            case "reply", key, body if (attempt := self._attempts.get(key)) and not attempt.reply.done():
                attempt.reply.set_result(body)

    def _set_workers(self, names: dict[str, str]) -> None:
        # The listener first, so that a call which is withdrawn is not sent to the same workers again.
        self._on_workers(names)
        self._workers = names

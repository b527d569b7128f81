"""The plugin on the scheduler: it tells servers which workers there are, and passes the hosts' replies on.

Dask would fetch a result by connecting to its worker. A reply travels on the worker's own connection instead, so
that a host needs no open port and may be behind NAT, and a hung host holds up no other's results.
"""

from collections.abc import Iterable
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from opverify.service.fleet.edition import mismatch

TOPIC = "opverify"
TASK_PREFIX = "opverify"
# The scheduler's operations that the plugin adds are called by these names.
ATTACH, GREET, STARTED, REPLY = "opverify_attach", "opverify_greet", "opverify_started", "opverify_reply"


class Relay(SchedulerPlugin):
    name = "opverify"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._editions: dict[str, str] = {}
        """Of each server, by the id of its client."""
        scheduler.handlers.update({ATTACH: self._attach, GREET: self._greet, STARTED: self._started})
        scheduler.stream_handlers[REPLY] = self._reply

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._list_workers(self._editions)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._list_workers(self._editions)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        self._editions.pop(client, None)

    def update_graph(self, scheduler: Scheduler, *, client: str, keys: set[Any], **_: Any) -> None:
        """Makes a task fail with its first worker. Dask would try three more, and a deadly case kill them all."""
        if client in self._editions:
            for key in keys:
                scheduler.tasks[key].suspicious = scheduler.allowed_failures

    def _attach(self, client: str, edition: str) -> None:
        self._editions[client] = edition
        self._list_workers([client])

    def _greet(self, name: str, edition: str) -> dict[str, str]:
        """Whether a host may join: empty if so, and else its `refusal`, or what it has to `wait` for."""
        for client, of_server in self._editions.items():
            if refusal := mismatch(edition, of_server):
                self._send(client, "refused", name, refusal)
                return {"refusal": refusal}
        if not self._editions:
            return {"wait": "no opverify server uses this scheduler yet"}
        if name in self._scheduler.aliases:
            return {"wait": f"a host called {name} is there already"}
        return {}

    def _started(self, client: str, key: str) -> None:
        self._send(client, "started", key)

    def _reply(self, worker: str, client: str, key: str, body: object) -> None:
        self._send(client, "reply", key, body)

    def _list_workers(self, clients: Iterable[str]) -> None:
        names = {address: str(worker.name) for address, worker in self._scheduler.workers.items()}
        for client in clients:
            self._send(client, "workers", names)

    def _send(self, client: str, *event: object) -> None:
        self._scheduler.client_send(client, {"op": "event", "topic": TOPIC, "event": event})

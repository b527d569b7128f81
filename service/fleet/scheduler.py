"""The scheduler of `serve --fleet`. It has a process of its own, so that it does not share a core with the API."""

import asyncio
import threading
from dataclasses import replace
from typing import Any

from distributed import Scheduler

from opverify.errors import OpverifyError
from opverify.service.fleet.relay import Relay
from opverify.service.fleet.security import Endpoint
from opverify.service.fleet.tuning import WithoutHttp, tune_dask
from opverify.service.workers.pool import Worker

_START_SECONDS = 120
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class OwnScheduler:
    def __init__(self, endpoint: Endpoint, silence: float) -> None:
        self.endpoint, self._silence = endpoint, silence
        self._start()

    @property
    def pid(self) -> int:
        return self._process.process.pid

    @property
    def from_here(self) -> Endpoint:
        """Where the server itself connects."""
        return replace(self.endpoint, host=_LOOPBACK_OF.get(self.endpoint.host, self.endpoint.host))

    def revive(self) -> None:
        if not self._process.is_alive:
            self._process.close()
            self._start()

    def close(self) -> None:
        self._process.close()

    def _start(self) -> None:
        self._process = Worker(f"{__name__}:SchedulerProcess")
        try:
            port = self._process.call("listen", (self.endpoint, self._silence), _START_SECONDS)
        except OpverifyError:
            self.close()
            raise
        self.endpoint = replace(self.endpoint, port=port)


class _Scheduler(WithoutHttp, Scheduler):
    async def listen(self, *arguments: Any, **options: Any) -> None:
        # For 0.0.0.0, Dask would look up its route to the internet, and warn if there is none. Nobody uses the answer.
        await super().listen(*arguments, default_host="127.0.0.1", **options)


class SchedulerProcess:
    """The object in that process."""

    def listen(self, endpoint: Endpoint, silence: float) -> int:
        """Returns the port."""
        tune_dask()

        async def start() -> int:
            self._scheduler = await _Scheduler(
                host=endpoint.host,
                port=endpoint.port,
                protocol=endpoint.protocol,
                security=endpoint.security(),
                dashboard=False,
                worker_ttl=silence,
                plugins=[Relay()],
            )
            return int(self._scheduler.port)

        loop = asyncio.SelectorEventLoop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        try:
            return asyncio.run_coroutine_threadsafe(start(), loop).result()
        except (OSError, RuntimeError) as problem:
            raise OpverifyError(f"cannot listen on {endpoint}: {problem.__cause__ or problem}") from None

"""Keeps this machine in a fleet: joins, and joins again whenever the connection is lost."""

import asyncio
import ipaddress
import secrets
import ssl
from collections.abc import Callable
from typing import Any

from distributed import Worker, rpc

from opverify.errors import OpverifyError
from opverify.service.fleet.edition import edition
from opverify.service.fleet.host import close_engines
from opverify.service.fleet.relay import GREET
from opverify.service.fleet.security import Endpoint
from opverify.service.fleet.tuning import WithoutHttp, tune_dask

_THREADS_FOR_SMALL_REQUESTS = 6
_PAUSE_SECONDS = 1
_CONNECT_SECONDS = 5
_JOIN_SECONDS = 30
_DISCARD_PREFIX = ipaddress.IPv6Network("100::/64")
"""RFC 6666: addresses that lead nowhere."""


class _Worker(WithoutHttp, Worker):
    async def close(self, *_: Any, reason: str = "worker-close", **__: Any) -> Any:
        """Waits for no case in progress: the server has given those to others."""
        return await super().close(timeout=_PAUSE_SECONDS, executor_wait=False, reason=reason)


async def stay_joined(endpoint: Endpoint, name: str, gpu_processes: int, say: Callable[[str], None]) -> None:
    """Ends only by raising, as it does if the server refuses this host."""
    tune_dask()
    last_obstacle = None
    while True:
        obstacle = await _greet(endpoint, name)
        if obstacle is None:
            obstacle = await _serve(endpoint, name, gpu_processes + _THREADS_FOR_SMALL_REQUESTS, say)
            last_obstacle = None
        if obstacle != last_obstacle:
            say(f"waiting for {endpoint}: {obstacle}")
        last_obstacle = obstacle
        await asyncio.sleep(_PAUSE_SECONDS)


async def _greet(endpoint: Endpoint, name: str) -> str | None:
    """What there is to wait for, if anything."""
    connection = endpoint.security().get_connection_args("worker")
    try:
        async with rpc(str(endpoint), connection_args=connection, timeout=_CONNECT_SECONDS) as scheduler:
            reply = await asyncio.wait_for(getattr(scheduler, GREET)(name=name, edition=edition()), _JOIN_SECONDS)
    except OSError as problem:
        cause = _first_cause(problem)
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise OpverifyError(
                f"the credentials in {endpoint.credentials} do not fit {endpoint} ({cause.verify_message}); "
                "copy the server's folder"
            ) from None
        if isinstance(cause, ConnectionRefusedError):
            return "nothing listens there"
        return "it does not answer, or only one side has credentials"
    if reply is None:
        return "no opverify server uses this scheduler yet"
    if "refusal" in reply:
        raise OpverifyError(f"{endpoint} refuses this host: {reply['refusal']}")
    obstacle: str | None = reply.get("wait")
    return obstacle


async def _serve(endpoint: Endpoint, name: str, threads: int, say: Callable[[str], None]) -> str:
    """Returns why it has ended."""
    # Dask knows a worker by its address, but nobody connects to this one. Two hosts' loopback ports could be equal.
    nowhere = _DISCARD_PREFIX[secrets.randbelow(_DISCARD_PREFIX.num_addresses)]
    worker = _Worker(
        str(endpoint),
        name=name,
        nthreads=threads,
        host="127.0.0.1",
        protocol=endpoint.protocol,
        contact_address=f"{endpoint.protocol}://[{nowhere}]:0",
        security=endpoint.security(),
        dashboard=False,
        # opverify's own limits bound the memory. Dask's would pause the worker in the middle of a large case.
        memory_limit=0,
        death_timeout=_JOIN_SECONDS,
    )
    try:
        await worker
        say(f"{name} has joined {endpoint}")
        await worker.finished()
    except (OSError, RuntimeError) as problem:
        return f"joining failed: {_first_cause(problem)}"
    finally:
        await worker.close()
        close_engines()
    return "the connection was lost"


def _first_cause(problem: BaseException) -> BaseException:
    while earlier := problem.__cause__ or problem.__context__:
        problem = earlier
    # Tornado keeps the system's error in an attribute.
    return getattr(problem, "real_error", None) or problem

"""What runs on a host, as Dask tasks. The worker may be opverify's own, or any that can import opverify."""

import asyncio
import itertools
import logging
import pickle
import re
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from distributed import Worker, get_worker
from distributed.protocol import to_serialize

from opverify.errors import CandidateError, OpverifyError
from opverify.gpu.codegen.registry import find_kernel
from opverify.oracle.core.operator import operators
from opverify.service.fleet.edition import edition, mismatch
from opverify.service.fleet.relay import REPLY, STARTED
from opverify.service.settings import Settings
from opverify.service.verification.dispatch import Job, Site
from opverify.service.verification.engine import Engine
from opverify.types.candidate import OnnxRuntimeSpec, ServedSpec
from opverify.types.device import Device

# Dask's resources. A host has one BULK for each GPU process, so its other threads stay free for small requests.
BULK, TIMING = "opverify-bulk", "opverify-timing"
_SLICE_SECONDS = 0.25
"""After this long a call hands its remaining jobs back."""
# Every deadline of a case is far shorter than this many `case_timeout` plus these seconds.
_STUCK_TIMEOUTS, _STUCK_SECONDS = 10, 60
_RUNTIMES = ("wgpu", "onnxruntime", "onnxruntime-ep-webgpu")
_log = logging.getLogger(__name__)


@dataclass
class Description:
    devices: list[Device]
    bulk_places: int


class _Host:
    """What one server's calls share."""

    def __init__(self, of_server: dict[str, Any]) -> None:
        own = Settings()
        # What is set on the host wins, since only the host knows how much memory it has.
        self.engine = Engine(Settings(**(of_server | own.model_dump(include=own.model_fields_set))))
        self.runtimes = {}
        for package in _RUNTIMES:
            with suppress(PackageNotFoundError):
                self.runtimes[package] = version(package)
        self.turns = itertools.count()

    def labelled(self, device: Device, name: str) -> Device:
        return device.model_copy(update={"id": f"{name}/{device.id}", "host": name, "runtimes": self.runtimes})


_hosts: dict[str, _Host] = {}
_hosts_lock = threading.Lock()


def host_name(worker_name: object) -> str:
    """A worker of another cluster may be called by its address, or by a number."""
    return re.sub(r"[^a-z0-9_.-]+", "-", str(worker_name).lower().rpartition("://")[2])


def answer(client: str, key: str, of_server: str, announces_start: bool, call: bytes) -> None:
    """The task. Its arguments are plain, so that a host of another version can read them and refuse."""
    worker = get_worker()
    if refusal := mismatch(edition(), of_server):
        raise RuntimeError(refusal)
    if announces_start:
        _on_loop(worker, lambda: getattr(worker.scheduler, STARTED)(client=client, key=key))
    body = pickle.dumps(pickle.loads(call)(), pickle.HIGHEST_PROTOCOL)
    worker.loop.add_callback(
        worker.batched_send, {"op": REPLY, "client": client, "key": key, "body": to_serialize(body)}
    )


def describe(settings: dict[str, Any]) -> Description:
    worker, host = get_worker(), _host_for(settings)
    if host.engine.settings.require_gpu:
        host.engine.gpus.require_hardware()
    # Loading these takes seconds, which the first case should not have to wait for.
    for kind in operators().values():
        find_kernel(kind)
    devices = [host.labelled(device, host_name(worker.name)) for device in host.engine.gpus.devices()]
    places = min(host.engine.settings.workers, worker.state.nthreads)
    if BULK not in worker.state.total_resources:
        _on_loop(worker, lambda: worker.set_resources(**{BULK: places, TIMING: 1}))
    return Description(devices, places)


def work(settings: dict[str, Any], spec: ServedSpec, devices: list[str], jobs: Sequence[Job[Any]]) -> list[Any]:
    """For the first jobs, what each returned or raised. `devices` are the ids that may run them, on any host."""
    worker, host = get_worker(), _host_for(settings)
    name = host_name(worker.name)
    own = [each.removeprefix(f"{name}/") for each in devices if each.startswith(f"{name}/")]
    device = host.engine.gpus.pick(own[next(host.turns) % len(own)])
    own_spec = spec.model_copy(update={"device": None if isinstance(spec, OnnxRuntimeSpec) else device.id})
    site = Site(host.engine, own_spec, host.labelled(device, name))
    outcomes, end_of_slice = [], time.monotonic() + _SLICE_SECONDS
    with _leaving_if_stuck(worker, _STUCK_TIMEOUTS * host.engine.settings.case_timeout + _STUCK_SECONDS):
        for job in jobs:
            outcomes.append(_outcome(job, site))
            if time.monotonic() > end_of_slice:
                break
    return outcomes


def close_engines() -> None:
    with _hosts_lock:
        while _hosts:
            _hosts.popitem()[1].engine.close()


def _host_for(settings: dict[str, Any]) -> _Host:
    key = repr(sorted(settings.items()))
    with _hosts_lock:
        if key not in _hosts:
            _hosts[key] = _Host(settings)
        return _hosts[key]


def _outcome(job: Job[Any], site: Site) -> Any:
    try:
        return job(site)
    except OpverifyError as problem:
        return problem
    except Exception as problem:
        _log.exception("a case could not be judged")
        return CandidateError(f"the host could not judge it: {type(problem).__name__}: {problem}")


@contextmanager
def _leaving_if_stuck(worker: Worker, seconds: float) -> Iterator[None]:
    """A process that hangs inside a driver may survive being killed. The worker's heart would go on beating."""
    timer = threading.Timer(seconds, worker.loop.add_callback, [lambda: worker.close(executor_wait=False)])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _on_loop(worker: Worker, start: Callable[[], Coroutine[Any, Any, Any]]) -> None:
    asyncio.run_coroutine_threadsafe(start(), worker.loop.asyncio_loop).result()

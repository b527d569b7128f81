"""opverify worker."""

import asyncio
import socket
from argparse import Namespace
from contextlib import closing

from opverify.errors import InvalidCase, NoAdapter, quote
from opverify.service.fleet.host import host_name
from opverify.service.fleet.security import Endpoint
from opverify.service.fleet.worker import stay_joined
from opverify.service.settings import Settings
from opverify.service.workers.gpu_host import HOW_TO_GET_AN_ADAPTER, GpuHost

_LONGEST_NAME = 63


def run(options: Namespace) -> int:
    settings = Settings.from_flags(vars(options))
    endpoint = Endpoint.parse(options.address, settings.credentials)
    name = host_name(socket.gethostname())[:_LONGEST_NAME] if options.name is None else options.name.lower()
    if not 0 < len(name) <= _LONGEST_NAME or host_name(name) != name:
        raise InvalidCase("--name", f"write 1 to {_LONGEST_NAME} letters, digits, '.', '_' or '-', not {quote(name)}")
    with closing(GpuHost(workers=1, timeout=settings.case_timeout)) as gpus:
        if settings.require_gpu:
            gpus.require_hardware()
        if not (devices := gpus.devices()):
            raise NoAdapter(HOW_TO_GET_AN_ADAPTER)
    for device in devices:
        _say(f"{name}/{device.id}  {device.kind}{' (software)' if device.software else ''}")
    asyncio.run(stay_joined(endpoint, name, settings.workers, _say))
    return 0


def _say(text: str) -> None:
    print(text, flush=True)

"""opverify devices."""

import sys
from argparse import Namespace
from contextlib import closing

from opverify.client.http import Client
from opverify.service.workers.gpu_host import HOW_TO_GET_AN_ADAPTER, GpuHost


def run(options: Namespace) -> int:
    source = Client(options.server) if options.server else GpuHost(workers=1, timeout=60)
    with closing(source):
        devices = source.devices()
    for device in devices:
        binding = device.limits["max-storage-buffer-binding-size"] / 2**20
        print(f"{device.id}  {device.name}{' (software)' if device.software else ''}")
        print(f"      {device.backend}, {device.driver}")
        print(f"      bindings up to {binding:.0f} MiB; features: {', '.join(device.features) or 'none'}")
    if not devices:
        print(f"opverify: {HOW_TO_GET_AN_ADAPTER}", file=sys.stderr)
    return 0 if devices else 1

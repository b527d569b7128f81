"""opverify devices."""

import sys
from argparse import Namespace
from contextlib import closing

from opverify.client.http import Client
from opverify.service.workers.gpu_host import HOW_TO_GET_AN_ADAPTER, GpuHost

_LISTING_SECONDS = 60
_MIB = 1 << 20


def run(options: Namespace) -> int:
    host = Client(options.server) if options.server else GpuHost(workers=1, timeout=_LISTING_SECONDS)
    with closing(host):
        devices = host.devices()
    for device in devices:
        binding_mib = device.limits["max-storage-buffer-binding-size"] / _MIB
        print(f"{device.id}  {device.name}{' (software)' if device.software else ''}")
        print(f"      {device.backend}, {device.driver}")
        if device.runtimes:
            print(f"      {', '.join(f'{name} {version}' for name, version in device.runtimes.items())}")
        print(f"      bindings up to {binding_mib:.0f} MiB; features: {', '.join(device.features) or 'none'}")
    if not devices:
        print(f"opverify: {HOW_TO_GET_AN_ADAPTER}", file=sys.stderr)
    return 0 if devices else 1

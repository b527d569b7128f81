"""What --device means to a command: one device, several hosts that share the cases, or one of every kind."""

from argparse import Namespace
from dataclasses import dataclass

from opverify.errors import InvalidCase
from opverify.service.candidates.local import LocalSpec
from opverify.service.cli.backends import Backend
from opverify.service.cli.browsers import is_wgsl
from opverify.service.workers.device_names import expand, fitting, names_every_kind, on_hosts, with_onnxruntime
from opverify.types.candidate import OnnxRuntimeSpec
from opverify.types.device import Device

_CASES_PER_HOST = 4
"""A host works on two, and two more hide the round trips."""
_MOST_CASES_AT_ONCE = 96
"""Leaves room for others in a server's queue."""


@dataclass(frozen=True)
class Target:
    """Where each case is run once."""

    device: str | None = None
    """None if the candidate picks its own."""
    label: str = ""
    hosts: int = 0
    """How many hosts of a fleet share the cases."""


def cases_at_once(targets: list[Target], among: list[Target] | None = None) -> int:
    """How many keep the hosts of these targets busy. If they are `among` others, they get their share of the limit."""
    hosts, all_hosts = (sum(target.hosts for target in each) for each in (targets, among or targets))
    return min(_CASES_PER_HOST * hosts, _MOST_CASES_AT_ONCE * hosts // max(all_hosts, 1))


def find_targets(spec: LocalSpec, wanted: str | None, options: Namespace, backend: Backend) -> list[Target]:
    """A missing or misspelt device is then one error, and not one for each case."""
    if options.command == "model" and names_every_kind(wanted):
        raise InvalidCase("--device", "a model is checked on one kind of device at a time")
    if is_wgsl(spec):
        return _targets(backend.devices(), wanted)
    # Other candidates run in this process, and must not seem to have run on the devices that were asked for.
    devices = backend.devices() if options.server and options.device else []
    if not (names_every_kind(options.device) or on_hosts(devices, options.device) or "/" in (options.device or "")):
        return [Target()]
    if not isinstance(spec, OnnxRuntimeSpec) or options.command == "model":
        raise InvalidCase("--device", "hosts run only WGSL, and ONNX Runtime for check and hunt")
    if not (with_runtime := with_onnxruntime(devices)):
        raise InvalidCase("--device", "ONNX Runtime picks its own device, and no host of a fleet has it")
    return _targets(with_runtime, wanted)


def _targets(devices: list[Device], wanted: str | None) -> list[Target]:
    targets = []
    for name in expand(devices, wanted):
        sharing = fitting(devices, name)
        hosts = {device.host for device in sharing if device.host}
        targets.append(Target(name, f"{sharing[0].id} ({sharing[0].name})", len(hosts)))
    return targets

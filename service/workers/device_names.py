"""What the name of a device means where there are several, on this machine and on the hosts of a fleet."""

from opverify.errors import InvalidCase, NoAdapter, unknown
from opverify.service.workers.gpu_host import HOW_TO_GET_AN_ADAPTER, pick_device
from opverify.types.device import BASELINE_SUFFIX, Device

EVERY_KIND = "all"
LIKE = "like:"
"""Before an id, this names every host's device of the same kind."""


def names_every_kind(wanted: str | None) -> bool:
    return _split(wanted)[0] == EVERY_KIND


def expand(devices: list[Device], wanted: str | None) -> list[str]:
    """The names under which each case is to run once: one for each kind if `wanted` is "all", and else just one."""
    name, suffix = _split(wanted)
    if name != EVERY_KIND:
        if on_hosts(devices, wanted):
            return [name + suffix]
        first = fitting(devices, wanted)[0]
        return [LIKE + first.id if first.host else first.id]
    if not devices:
        raise NoAdapter(HOW_TO_GET_AN_ADAPTER)
    by_kind: dict[str, str] = {}
    # Hosts come first: they can share the cases, and they leave the server its cores.
    for device in sorted(devices, key=lambda each: each.host is None):
        by_kind.setdefault(device.kind, LIKE + device.id if device.host else device.id)
    return [each + suffix for each in by_kind.values()]


def fitting(devices: list[Device], wanted: str | None) -> list[Device]:
    """The devices that share the cases for this name. Raises InvalidCase or NoAdapter if there is none."""
    if names_every_kind(wanted):
        raise InvalidCase("device", f"{wanted!r} names every kind of device, which only a run of many cases can use")
    if found := on_hosts(devices, wanted):
        return found
    own = [device for device in devices if device.host is None]
    try:
        return [pick_device(own or devices, wanted)]
    except InvalidCase:
        raise InvalidCase("device", unknown("device", wanted, [each.id for each in devices])) from None


def on_hosts(devices: list[Device], wanted: str | None) -> list[Device]:
    """The hosts' devices that the name fits. Empty if it is for one of this machine's, or for none."""
    name, suffix = _split(wanted)
    if name in ("", EVERY_KIND) or any(device.id == name for device in devices if device.host is None):
        return []
    found = _matching([device for device in devices if device.host], name)
    return [device.baseline() if suffix else device for device in found]


def also_fits_own(devices: list[Device], wanted: str) -> bool:
    """Whether the name is part of that of an adapter of this machine, and is not a host's."""
    name, _ = _split(wanted)
    is_own = any(name in device.name.lower() for device in devices if device.host is None)
    return is_own and all(device.host != name for device in devices)


def with_onnxruntime(devices: list[Device]) -> list[Device]:
    """The first device of each host that has ONNX Runtime. It stands for the host, since the runtime picks its own."""
    return [device for device in devices if device.id == f"{device.host}/gpu0" and "onnxruntime" in device.runtimes]


def _matching(devices: list[Device], name: str) -> list[Device]:
    if name.startswith(LIKE):
        kinds = {device.kind for device in devices if device.id == name.removeprefix(LIKE)}
        return [device for device in devices if device.kind in kinds]
    found = (
        [device for device in devices if device.id == name]
        or [device for device in devices if device.host == name]
        or [device for device in devices if name in device.name.lower() or name in (device.host or "")]
    )
    # A host lists its fastest adapter first. Its software one must not get a share of the cases by accident.
    kind_by_host: dict[str | None, str] = {}
    return [device for device in found if kind_by_host.setdefault(device.host, device.kind) == device.kind]


def _split(wanted: str | None) -> tuple[str, str]:
    """The name, and ":baseline" or nothing."""
    text = (wanted or "").lower()
    name = "" if text == "baseline" else text.removesuffix(BASELINE_SUFFIX)
    return name, "" if name == text else BASELINE_SUFFIX

"""Finds WebGPU adapters and opens them. Runs in the worker process only."""

import os
import tempfile
from functools import cache
from typing import Any

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

from opverify.errors import DeviceLost
from opverify.types.device import BASELINE_LIMITS, Device

_FEATURES = ("shader-f16", "subgroup", "timestamp-query")
"""Those that WebGPU offers to compute shaders. wgpu has many more, which a browser would lack."""
_KINDS_BY_SPEED = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")


@cache
def _adapters() -> dict[str, tuple[Device, Any]]:
    """By device id: the description, and wgpu's adapter."""
    # Mesa complains on every start if this is unset, as it is in containers.
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    # Without this wgpu silently takes OpenGL where Vulkan is missing, and that is not a WebGPU backend.
    set_instance_extras(backends=["Primary"])
    found = {}
    for position, adapter in enumerate(sorted(wgpu.gpu.enumerate_adapters_sync(), key=_speed_rank)):
        device = _describe(adapter, f"gpu{position}")
        found[device.id] = device, adapter
    return found


def _speed_rank(adapter: Any) -> int:
    kind = adapter.info["adapter_type"]
    return _KINDS_BY_SPEED.index(kind if kind in _KINDS_BY_SPEED else "Unknown")


def _describe(adapter: Any, device_id: str) -> Device:
    return Device(
        id=device_id,
        name=adapter.info["device"],
        driver=adapter.info["description"],
        backend=adapter.info["backend_type"],
        software=adapter.info["adapter_type"] == "CPU",
        features=[feature for feature in _FEATURES if feature in adapter.features],
        limits={name: adapter.limits[name] for name in BASELINE_LIMITS},
    )


def list_devices() -> list[Device]:
    """The fastest kind first."""
    return [device for device, _ in _adapters().values()]


def open_device(device: Device) -> Any:
    """A wgpu device with exactly the limits and features that `device` states."""
    found, adapter = _adapters().get(device.id.partition(":")[0], (None, None))
    # After a GPU has dropped out, its id names the next adapter. The brackets hold lavapipe's vector width.
    if found is None or adapter is None or not device.name.startswith(found.name.partition(" (")[0]):
        raise DeviceLost(f"{device.name} is no longer there; once it is back, start opverify again")
    return adapter.request_device_sync(required_features=device.features, required_limits=device.limits)

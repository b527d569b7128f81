"""Finds WebGPU adapters and opens them. Runs in the worker process only."""

import os
import tempfile
from functools import cache
from typing import Any

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

from opverify.types.device import BASELINE_LIMITS, BASELINE_SUFFIX, Device

# wgpu has many native features; these are the ones that WebGPU offers to compute shaders.
_FEATURES = ("shader-f16", "subgroup", "timestamp-query")
_PREFERENCE = ["DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU"]


@cache
def _adapters() -> dict[str, tuple[Device, Any]]:
    # Mesa complains on every start if this is unset, as it is in containers.
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    # Without this wgpu silently takes OpenGL where Vulkan is missing, and that is not a WebGPU backend.
    set_instance_extras(backends=["Primary"])
    ranks = {kind: rank for rank, kind in enumerate(_PREFERENCE)}
    found = sorted(wgpu.gpu.enumerate_adapters_sync(), key=lambda each: ranks.get(each.info["adapter_type"], 3))
    described = {}
    for position, adapter in enumerate(found):
        device = Device(
            id=f"gpu{position}",
            name=adapter.info["device"],
            driver=adapter.info["description"],
            backend=adapter.info["backend_type"],
            software=adapter.info["adapter_type"] == "CPU",
            features=[feature for feature in _FEATURES if feature in adapter.features],
            limits={name: adapter.limits[name] for name in BASELINE_LIMITS},
        )
        described[device.id] = device, adapter
    return described


def list_devices() -> list[Device]:
    """The fastest kind first."""
    return [device for device, _ in _adapters().values()]


def open_device(device: Device) -> Any:
    """A wgpu device with exactly the limits and features that `device` states."""
    _, adapter = _adapters()[device.id.removesuffix(BASELINE_SUFFIX)]
    return adapter.request_device_sync(required_features=device.features, required_limits=device.limits)

"""The yardstick for kernel speed: how fast a device copies."""

from threading import Lock

from cachetools import cached

from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.operator import resolve
from opverify.service.workers.gpu_host import GpuHost, make_job
from opverify.types.case import Case
from opverify.types.device import Device

_SOFTWARE_COPY_BYTES = 32 << 20
_GPU_COPY_BYTES = 512 << 20
_FLOAT32_BYTES = 4


def gb_per_s(nbytes: int, microseconds: float) -> float:
    return nbytes / microseconds / 1000


@cached({}, key=lambda gpus, device: (device.id, device.name), lock=Lock())
def copy_bandwidth(gpus: GpuHost, device: Device) -> float:
    """GB/s, read plus written, of a copy too large for the caches."""
    wanted_bytes = _SOFTWARE_COPY_BYTES if device.software else _GPU_COPY_BYTES
    elements = min(wanted_bytes, device.limits["max-storage-buffer-binding-size"]) // _FLOAT32_BYTES
    data = {"dtype": "float32", "shape": [elements], "generate": {"kind": "random"}}
    flat = {"dtype": "int64", "shape": [1], "values": [-1]}
    operator = resolve(Case.model_validate({"op": "Reshape", "inputs": [data, flat]}))
    microseconds = gpus.time(device, make_job(operator, build_program(operator, device)))
    bytes_each_way = elements * _FLOAT32_BYTES
    return gb_per_s(2 * bytes_each_way, microseconds)

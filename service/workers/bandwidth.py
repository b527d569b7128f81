"""The yardstick for kernel speed: how fast a device copies."""

from threading import Lock

from cachetools import cached

from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.operator import resolve
from opverify.service.workers.gpu_host import GpuHost, make_job
from opverify.types.case import Case
from opverify.types.device import Device


@cached({}, key=lambda gpus, device: (device.id, device.name), lock=Lock())
def copy_bandwidth(gpus: GpuHost, device: Device) -> float:
    """GB/s, read plus written, of a copy too large for the caches."""
    elements = min((32 if device.software else 512) << 20, device.limits["max-storage-buffer-binding-size"]) // 4
    data = {"dtype": "float32", "shape": [elements], "generate": {"kind": "random"}}
    flat = {"dtype": "int64", "shape": [1], "values": [-1]}
    operator = resolve(Case.model_validate({"op": "Reshape", "inputs": [data, flat]}))
    microseconds = gpus.time(device, make_job(operator, build_program(operator, device)))
    return 8 * elements / microseconds / 1000

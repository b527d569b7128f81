"""The server's handle on the machine's GPUs."""

import threading
from contextlib import nullcontext
from typing import Any

import numpy as np

from opverify.caching import cached_property
from opverify.errors import InvalidCase, NoAdapter, unknown
from opverify.gpu.runtime.job import Job, JobOutcome
from opverify.oracle.core.operator import Operator
from opverify.service.workers.pool import DuringCall, WorkerPool
from opverify.types.device import BASELINE_SUFFIX, Device
from opverify.types.packing import as_bytes
from opverify.types.program import Program

HOW_TO_GET_AN_ADAPTER = (
    "no WebGPU adapter was found. Install the GPU's Vulkan driver, or a software one "
    "(Debian and Ubuntu: apt-get install mesa-vulkan-drivers libvulkan1), and start opverify again. "
    "The oracle and supplied outputs work without one."
)
_TIMED_REPEATS = 20
# Told to use vectors of 1,024 bits, lavapipe reports 32 lanes and adds only 16.
_LAVAPIPE_LANES = (4, 8, 16)
_LANE_BITS = 32
_EXECUTOR = "opverify.gpu.runtime.executor:Executor"


class GpuHost:
    def __init__(
        self, workers: int, timeout: float, default_device: str | None = None, during_call: DuringCall = nullcontext
    ) -> None:
        self._default_device = default_device
        self.trusted = WorkerPool(_EXECUTOR, size=workers, timeout=timeout, during_call=during_call)
        # Other people's shaders hang and crash; in processes of their own they hold up nobody else.
        self.untrusted = WorkerPool(_EXECUTOR, size=workers, timeout=timeout, during_call=during_call)
        self._lavapipes = {
            f":{lanes}-lanes": WorkerPool(
                _EXECUTOR, str(lanes * _LANE_BITS), size=workers, timeout=timeout, during_call=during_call
            )
            for lanes in _LAVAPIPE_LANES
        }
        self._listing = threading.Lock()

    @cached_property
    def _devices(self) -> list[Device]:
        return list(self.trusted.call("devices"))

    def devices(self) -> list[Device]:
        with self._listing:
            return self._devices

    def pick(self, wanted: str | None) -> Device:
        return pick_device(self.devices(), wanted or self._default_device)

    def require_hardware(self) -> None:
        if all(device.software for device in self.devices()):
            found = ", ".join(device.name for device in self.devices()) or "no adapter"
            raise NoAdapter(
                f"a GPU is required (require_gpu), but WebGPU finds only {found}. In a container, NVIDIA's Vulkan "
                "driver needs `runtime: nvidia`, and `graphics` in NVIDIA_DRIVER_CAPABILITIES"
            )

    def lavapipe_with(self, lanes: int) -> Device | None:
        """This machine's lavapipe with subgroups of that size, if it can have them. It has workers of its own."""
        suffix = f":{lanes}-lanes"
        for device in self.devices():
            if device.name.startswith("llvmpipe") and suffix in self._lavapipes:
                return device.model_copy(update={"id": device.id + suffix})
        return None

    def run(self, device: Device, job: Job) -> JobOutcome:
        outcome: JobOutcome = self._call("run", device, job)
        return outcome

    def time(self, device: Device, job: Job, repeats: int = _TIMED_REPEATS) -> float:
        return float(self._call("time", device, job, repeats))

    def meets_loop_cap(self, device: Device, job: Job) -> bool:
        return bool(self._call("meets_loop_cap", device, job))

    def close(self) -> None:
        for pool in (self.trusted, self.untrusted, *self._lavapipes.values()):
            pool.close()

    def _call(self, method: str, device: Device, job: Job, *arguments: Any) -> Any:
        usual = self.untrusted if job.is_users else self.trusted
        pool = next((pool for suffix, pool in self._lavapipes.items() if device.id.endswith(suffix)), usual)
        return pool.call(method, device, job, *arguments)


def pick_device(devices: list[Device], wanted: str | None) -> Device:
    """By id or part of a name, with ":baseline" for default limits. The first device by default."""
    if not devices:
        raise NoAdapter(HOW_TO_GET_AN_ADAPTER)
    text = (wanted or "").lower()
    name = "" if text == "baseline" else text.removesuffix(BASELINE_SUFFIX)
    with_id = [each for each in devices if each.id == name]
    found = with_id or [each for each in devices if name in each.name.lower()]
    if not found:
        raise InvalidCase("device", unknown("device", wanted, [each.id for each in devices]))
    wants_baseline = name != text
    return found[0].baseline() if wants_baseline else found[0]


def make_job(operator: Operator, program: Program, strict: bool = False) -> Job:
    positions_read = {
        buffer.tensor for buffer in program.buffers if buffer.role == "input" and buffer.tensor is not None
    }
    inputs = {
        position: np.frombuffer(as_bytes(operator.node.input(position).numpy()), np.uint8)
        for position in positions_read
    }
    return Job(program, inputs, operator.largest_outputs, strict)

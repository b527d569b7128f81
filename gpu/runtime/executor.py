"""The calls that the GPU worker process answers."""

import os

from opverify.gpu.runtime import inspection
from opverify.gpu.runtime.adapters import list_devices
from opverify.gpu.runtime.job import Job, JobOutcome
from opverify.gpu.runtime.runner import Runner
from opverify.types.device import Device

_TIMING_BUDGET_US = 200_000


class Executor:
    def __init__(self, vector_bits: str | None = None) -> None:
        """`vector_bits` sets the width of lavapipe's subgroups, which it reads once, as it loads."""
        if vector_bits:
            os.environ["LP_NATIVE_VECTOR_WIDTH"] = vector_bits
            # Its cache on disk ignores the width, and would hand out code that was compiled for another.
            os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
        self._runners: dict[str, Runner] = {}

    def devices(self) -> list[Device]:
        return list_devices()

    def run(self, device: Device, job: Job) -> JobOutcome:
        return inspection.run(self._runner(device), job)

    def meets_loop_cap(self, device: Device, job: Job) -> bool:
        return inspection.meets_loop_cap(self._runner(device), job)

    def time(self, device: Device, job: Job, repeats: int) -> float:
        with self._runner(device).load(job) as loaded:
            loaded.run()
            if device.software:
                # Fewer repeats of a slow case, so that timing it takes about as long as on a GPU.
                repeats = int(min(max(_TIMING_BUDGET_US / max(loaded.time(1), 1), 3), repeats))
            return loaded.time(repeats)

    def compiles(self) -> int:
        """How many pipelines this process has compiled."""
        return sum(runner.pipeline.cache_info().misses for runner in self._runners.values())

    def _runner(self, device: Device) -> Runner:
        if device.id not in self._runners:
            self._runners[device.id] = Runner(device)
        return self._runners[device.id]

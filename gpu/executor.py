"""The calls that the GPU worker process answers."""

import numpy as np

from gpu.adapters import list_devices
from gpu.job import POISONS, Job, Result
from gpu.runner import Loaded, Runner
from opverify.device import Device
from opverify.dtypes import Array
from opverify.verdict import Finding

_TIMING_BUDGET_US = 200_000


class Executor:
    def __init__(self) -> None:
        self._runners: dict[str, Runner] = {}

    def devices(self) -> list[Device]:
        return list_devices()

    def run(self, device: Device, job: Job) -> Result:
        with self._runner(device).load(job) as loaded:
            result = Result(loaded.run())
            result.faults += _unwritten(loaded, job, result.outputs)
            return result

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


def _unwritten(loaded: Loaded, job: Job, outputs: list[Array]) -> list[Finding]:
    """The poison may be the right value by chance, so a second run with another poison decides."""

    def poisoned(contents: list[Array], poison: int) -> list[Array]:
        return [
            content.view(f"u{size}") == int.from_bytes(bytes([poison]) * size)
            for content, (_, size) in zip(contents, job.outputs, strict=True)
        ]

    suspects = poisoned(outputs, POISONS[0])
    if not any(mask.any() for mask in suspects):
        return []
    findings = []
    for position, (first, second) in enumerate(
        zip(suspects, poisoned(loaded.run(POISONS[1]), POISONS[1]), strict=True)
    ):
        if count := int(np.count_nonzero(both := first & second)):
            detail = f"{count:,} elements of output {position} were never written, from flat index {both.argmax()}"
            findings.append(Finding(cause="unwritten_output", detail=detail))
    return findings

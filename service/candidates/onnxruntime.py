"""ONNX Runtime's CPU and WebGPU providers."""

from contextlib import nullcontext
from copy import copy
from pathlib import Path
from typing import Any

from opverify.caching import cached_property
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.candidates.in_worker import WorkerCandidate
from opverify.service.workers.pool import DuringCall, WorkerPool
from opverify.types.candidate import OnnxRuntimeSpec

_EXECUTOR = "opverify.service.workers.executors.onnxruntime:OnnxRuntimeExecutor"


class OnnxRuntime(WorkerCandidate, GraphRuntime):
    def __init__(
        self, spec: OnnxRuntimeSpec, timeout: float, workers: int = 1, during_call: DuringCall = nullcontext
    ) -> None:
        """Raises RuntimeUnavailable if it is not installed, or the provider does not start."""
        self._provider = spec.provider
        super().__init__(WorkerPool(_EXECUTOR, spec.provider, size=workers, timeout=timeout, during_call=during_call))

    @cached_property
    def fallback(self) -> "OnnxRuntime | None":
        if self._provider == "cpu":
            return None
        cpu = copy(self)
        cpu.name, cpu._method = f"{self.name}, left to the CPU", "compute_on_cpu"
        return cpu

    def run_model(
        self, model: str | bytes, inputs: dict[str, Any], *, optimise: bool, extra_seconds: float = 0
    ) -> list[Any]:
        return list(self._workers.call("run_model", model, inputs, optimise, extra_seconds=extra_seconds))

    def save_optimised(self, file: Path, target: Path) -> None:
        self._workers.call("save_optimised", str(file), str(target))

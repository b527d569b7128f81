"""ONNX Runtime's CPU and WebGPU providers."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

from opverify.errors import InvalidCase, NoKernel
from opverify.oracle.core.operator import Operator, resolve
from opverify.oracle.judging.compare import Tolerance
from opverify.oracle.judging.judge import matches
from opverify.service.candidates.base import Computed
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.candidates.in_worker import WorkerCandidate
from opverify.service.workers.pool import DuringCall, WorkerPool
from opverify.spec.schemas import versions
from opverify.types.candidate import OnnxRuntimeSpec

_EXECUTOR = "opverify.service.workers.executors.onnxruntime:OnnxRuntimeExecutor"
_OLDEST_OPSET = 7
"""ONNX Runtime opens no model below this."""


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

    def run_model(self, model: str | bytes, inputs: dict[str, Any], *, optimise: bool) -> list[Any]:
        return list(self._workers.call("run_model", model, inputs, optimise))

    def save_optimised(self, file: Path, target: Path) -> None:
        self._workers.call("save_optimised", str(file), str(target))

    def _compute(self, operator: Operator) -> Computed:
        try:
            return super()._compute(operator)
        except NoKernel:
            for opset in _equivalent_older_opsets(operator):
                with suppress(NoKernel):
                    return self._compute_at(opset, operator)
            raise


def _equivalent_older_opsets(operator: Operator) -> Iterator[int]:
    """For a case that names no opset: those at which its answer is the same, the newest first."""
    case = operator.node.case
    if case.opset is not None:
        return
    for version in reversed(versions()[operator.node.op][:-1]):
        opset = max(version, _OLDEST_OPSET)
        with suppress(InvalidCase):
            older = resolve(case.model_copy(update={"opset": opset}), operator.node.limits)
            if matches(operator, [answer.rounded() for answer in older.answers()], Tolerance(0, 0)):
                yield opset

"""Opens the candidates that a request may name. Nothing here can reach a path, a command or a user's Python."""

from contextlib import suppress
from threading import Lock
from typing import assert_never

from cachetools import TTLCache

from opverify.errors import InvalidCase, NoAdapter, RuntimeUnavailable
from opverify.service.candidates.base import Candidate
from opverify.service.candidates.built_in import BuiltInKernels
from opverify.service.candidates.onnxruntime import OnnxRuntime
from opverify.service.candidates.outputs import SuppliedOutputs
from opverify.service.candidates.problem import ReportedProblem
from opverify.service.candidates.program import OwnProgram
from opverify.service.settings import Settings
from opverify.service.workers.gpu_host import GpuHost
from opverify.service.workers.pool import DuringCall
from opverify.service.workers.tint import Tint
from opverify.types.candidate import (
    PROVIDERS,
    BuiltInSpec,
    OnnxRuntimeSpec,
    OutputsSpec,
    ProblemSpec,
    ProgramSpec,
    Provider,
    ServedSpec,
)
from opverify.types.device import Device

_RETRY_SECONDS = 30
"""A runtime that did not start is not tried again for this long, since each try costs a process."""


class ServedCandidates:
    """Owns the workers, which outlive the requests. The candidates that it opens need not be closed."""

    def __init__(self, settings: Settings, during_call: DuringCall, gpus: GpuHost | None = None) -> None:
        self._settings, self._during_call = settings, during_call
        self.gpus = gpus or GpuHost(settings.workers, settings.case_timeout, settings.device, during_call)
        self.tint = Tint(settings, during_call)
        self._runtimes: dict[Provider, OnnxRuntime] = {}
        self._unavailable: TTLCache[Provider, str] = TTLCache(len(PROVIDERS), _RETRY_SECONDS)
        self._starting = Lock()

    def open(self, spec: ServedSpec) -> Candidate:
        match spec:
            case BuiltInSpec():
                return BuiltInKernels(self.gpus, spec.device)
            case ProgramSpec():
                return OwnProgram(spec, self.gpus, self.tint, self._settings.max_wgsl)
            case OnnxRuntimeSpec():
                return self._onnx_runtime(spec)
            case OutputsSpec():
                return SuppliedOutputs(spec)
            case ProblemSpec():
                return ReportedProblem(spec, self.adapter_of(spec))
            case _:
                assert_never(spec)

    def adapter_of(self, spec: ServedSpec) -> Device | None:
        """The device under which to list a user's WGSL that never ran."""
        if isinstance(spec, ProgramSpec) or (isinstance(spec, ProblemSpec) and spec.is_wgsl):
            # The device may be the very reason.
            with suppress(InvalidCase, NoAdapter):
                return self.gpus.pick(spec.device)
        return None

    def close(self) -> None:
        self.gpus.close()
        self.tint.close()
        for runtime in list(self._runtimes.values()):
            runtime.close()

    def _onnx_runtime(self, spec: OnnxRuntimeSpec) -> OnnxRuntime:
        """Started by the first request that names it."""
        if spec.provider not in self._runtimes:
            with self._during_call(), self._starting:
                # Another request may have started it while this one waited.
                if spec.provider not in self._runtimes:
                    self._runtimes[spec.provider] = self._start(spec)
        return self._runtimes[spec.provider]

    def _start(self, spec: OnnxRuntimeSpec) -> OnnxRuntime:
        if reason := self._unavailable.get(spec.provider):
            raise RuntimeUnavailable(reason)
        try:
            return OnnxRuntime(spec, self._settings.case_timeout, self._settings.workers, self._during_call)
        except RuntimeUnavailable as problem:
            self._unavailable[spec.provider] = str(problem)
            raise

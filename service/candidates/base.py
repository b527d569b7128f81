"""A candidate is anything that turns a case into outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from opverify.errors import CandidateError, Unsupported
from opverify.gpu.codegen.registry import build_program
from opverify.gpu.runtime.admission import check_limits
from opverify.gpu.runtime.job import Job
from opverify.oracle.core.operator import Operator
from opverify.service.verification.twins import TwinRun, run_twins
from opverify.service.workers.bandwidth import copy_bandwidth
from opverify.service.workers.gpu_host import GpuHost, make_job, typed_outputs
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Program
from opverify.types.run import Problem
from opverify.types.verdict import Finding, Timing


@dataclass
class Computed:
    outputs: list[Array]
    faults: list[Finding] = field(default_factory=list)
    """Misbehaviour that fails the case whatever the values."""
    remarks: list[Finding] = field(default_factory=list)
    other_outputs: list[list[Array]] = field(default_factory=list)
    """Of repeats that gave something else."""


class Candidate(ABC):
    name: str | None = None
    """What the verdict gives as its device."""
    adapter: Device | None = None
    program: Program | None = None
    """What ran, once `compute` has been called."""

    @abstractmethod
    def compute(self, operator: Operator) -> Computed:
        """Raises Unsupported or CandidateError if there are no outputs."""

    @abstractmethod
    def twin_runs(self, operator: Operator, remarks: list[Finding]) -> Iterator[TwinRun]:
        """Asked after a pass: its outputs on exact twins of the case. It adds to `remarks` what it had to leave out."""

    def excuse(self) -> str | None:
        """Asked after a failure: why it says nothing about the candidate."""
        return None

    def time(self, operator: Operator) -> Timing:
        raise Unsupported("only WGSL that runs on the server can be timed")


class Reported(Candidate):
    """What was computed elsewhere, or why it could not be."""

    def __init__(self, outcome: Computed | Problem, name: str | None, twin: TwinRun | None = None) -> None:
        self._outcome, self._twin = outcome, twin
        self.name = name or "supplied outputs"

    def compute(self, operator: Operator) -> Computed:
        if isinstance(self._outcome, Computed):
            return self._outcome
        raise (Unsupported if self._outcome.status == "unsupported" else CandidateError)(self._outcome.message)

    def twin_runs(self, operator: Operator, remarks: list[Finding]) -> Iterator[TwinRun]:
        return iter([self._twin] if self._twin else [])


class Kernels(Candidate):
    """A user's Program, or without one the built-in kernels, on one of this machine's devices."""

    _job: Job

    def __init__(self, gpus: GpuHost, device: str | None, program: Program | None = None) -> None:
        self._gpus, self._device, self.program = gpus, device, program
        self._is_built_in = program is None

    def compute(self, operator: Operator) -> Computed:
        self.adapter = self._gpus.pick(self._device)
        self.name = self.adapter.name
        self.program = self.program or build_program(operator, self.adapter)
        remarks = [] if self._is_built_in else check_limits(self.program, self.adapter)
        self._job = make_job(operator, self.program, strict=not self._is_built_in)
        result = self._gpus.run(self.adapter, self._job)
        first, *others = (typed_outputs(operator, each) for each in [result.outputs, *result.other_outputs])
        return Computed(first, result.faults, remarks + result.remarks, others)

    def twin_runs(self, operator: Operator, remarks: list[Finding]) -> Iterator[TwinRun]:
        adapter, program = self.adapter, self.program
        assert adapter is not None and program is not None
        bound = {buffer.tensor for buffer in program.buffers if buffer.role == "input"}

        def compute(twin: Operator) -> list[Array]:
            pairs = enumerate(zip(twin.node.inputs, operator.node.inputs, strict=True))
            changed = {position for position, (new, old) in pairs if new is not old}
            # A template may have put an input's values into the Program itself.
            if not self._is_built_in and not changed <= bound:
                raise Unsupported("the Program does not read all of the inputs from their buffers")
            return typed_outputs(twin, self._gpus.run(adapter, make_job(twin, program, strict=False)).outputs)

        return run_twins(operator, compute, remarks)

    def excuse(self) -> str | None:
        if self._is_built_in or self.adapter is None or not self._gpus.meets_loop_cap(self.adapter, self._job):
            return None
        return (
            f"the output is wrong, but {self.adapter.driver} silently ends loops after 65,535 turns, and the "
            "program loops about that often here; try a newer lavapipe or a GPU"
        )

    def time(self, operator: Operator) -> Timing:
        assert self.adapter is not None
        microseconds = self._gpus.time(self.adapter, self._job)
        moved = sum(each.size for each in self._job.inputs.values()) + sum(each.nbytes for each in operator.outputs)
        rate = moved / microseconds / 1000 if microseconds > 0 else 0.0
        return Timing(kernel_us=microseconds, gb_per_s=rate, copy_share=rate / copy_bandwidth(self._gpus, self.adapter))

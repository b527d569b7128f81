"""What the candidates that run a Program on one of this machine's devices have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

from opverify.errors import CandidateError, NagaLacksFeature, Unsupported
from opverify.gpu.runtime.job import Job, RawOutput
from opverify.oracle.core.operator import Operator
from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.service.verification.twins import TwinRun, run_twins
from opverify.service.workers.bandwidth import copy_bandwidth, gb_per_s
from opverify.service.workers.gpu_host import GpuHost, make_job
from opverify.types.candidate import Problem, ProblemSpec
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Program
from opverify.types.verdict import Finding, Timing


class WgslCandidate(Candidate):
    def __init__(self, gpus: GpuHost, device: str | None) -> None:
        self._gpus, self.device = gpus, device

    @abstractmethod
    def program_for(self, operator: Operator) -> Program:
        """Raises Unsupported or CandidateError if there is none."""

    def compute(self, operator: Operator) -> Computed | NoOutputs:
        program = None
        try:
            program = self.program_for(operator)
            return self._run(operator, program, self._pick_adapter())
        except (Unsupported, CandidateError) as failure:
            compilers = ["tint"] if isinstance(failure, NagaLacksFeature) else []
            return NoOutputs(Problem.of_candidate(failure), program, compilers)

    def _run(self, operator: Operator, program: Program, adapter: Device) -> Computed:
        return self._run_job(operator, make_job(operator, program), adapter)

    def _run_job(self, operator: Operator, job: Job, adapter: Device) -> "RanOnDevice":
        outcome = self._gpus.run(adapter, job)
        return RanOnDevice(
            outputs=_arrays(outcome.outputs),
            faults=outcome.faults,
            remarks=outcome.remarks,
            other_outputs=[_arrays(each) for each in outcome.other_outputs],
            variation=outcome.variation,
            program=job.program,
            operator=operator,
            gpus=self._gpus,
            adapter=adapter,
            job=job,
        )

    def _pick_adapter(self) -> Device:
        """Only when it is needed: a command with --server may have no device."""
        self.adapter = self.adapter or self._gpus.pick(self.device)
        return self.adapter

    def _problem_spec(self, problem: Problem) -> ProblemSpec:
        return ProblemSpec(problem=problem, name=self.name, is_wgsl=True, device=self.device)


@dataclass(kw_only=True)
class RanOnDevice(Computed):
    operator: Operator
    gpus: GpuHost
    adapter: Device
    job: Job
    why_not_timed: str | None = None

    def twin_runs(self, remarks: list[Finding]) -> Iterator[TwinRun]:
        return run_twins(self.operator, self._compute_twin, remarks)

    def excuse(self) -> str | None:
        if not (self.job.strict and self.gpus.meets_loop_cap(self.adapter, self.job)):
            return None
        return (
            f"the output is wrong, but {self.adapter.driver} silently ends loops after 65,535 turns, and the "
            "program loops about that often here; try a newer lavapipe or a GPU"
        )

    def time(self) -> Timing:
        if self.why_not_timed:
            raise Unsupported(self.why_not_timed)
        microseconds = self.gpus.time(self.adapter, self.job)
        bytes_read = sum(each.size for each in self.job.inputs.values())
        bytes_written = sum(each.nbytes for each in self.operator.outputs)
        rate = gb_per_s(bytes_read + bytes_written, microseconds) if microseconds > 0 else 0.0
        return Timing(kernel_us=microseconds, gb_per_s=rate, copy_share=rate / copy_bandwidth(self.gpus, self.adapter))

    def _compute_twin(self, twin: Operator) -> list[Array]:
        pairs = enumerate(zip(twin.node.inputs, self.operator.node.inputs, strict=True))
        changed_inputs = {position for position, (new, old) in pairs if new is not old}
        # A user's template may have put an input's values into the Program itself.
        if self.job.strict and not changed_inputs <= self.job.inputs.keys():
            raise Unsupported("the Program does not read all of the inputs from their buffers")
        job = replace(make_job(twin, self.job.program), is_users=self.job.is_users)
        return _arrays(self.gpus.run(self.adapter, job).outputs)


def _arrays(outputs: list[RawOutput]) -> list[Array]:
    return [each.numpy() for each in outputs]

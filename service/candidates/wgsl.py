"""What the candidates that run a Program on one of this machine's devices have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from opverify.errors import CandidateError, Unsupported
from opverify.gpu.runtime.admission import check_limits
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
    is_trusted = False
    """A user's WGSL runs in workers of its own, and is also checked for misbehaviour."""

    def __init__(self, gpus: GpuHost, device: str | None) -> None:
        self._gpus, self.device = gpus, device

    @abstractmethod
    def program_for(self, operator: Operator) -> Program:
        """Raises Unsupported or CandidateError if there is none."""

    def compute(self, operator: Operator) -> Computed | NoOutputs:
        program = None
        try:
            program = self.program_for(operator)
            adapter = self._pick_adapter()
            remarks = [] if self.is_trusted else check_limits(program, adapter)
            job = make_job(operator, program, strict=not self.is_trusted)
            outcome = self._gpus.run(adapter, job)
        except (Unsupported, CandidateError) as failure:
            return NoOutputs(Problem.of_candidate(failure), program)
        return _RanOnDevice(
            outputs=_arrays(outcome.outputs),
            faults=outcome.faults,
            remarks=remarks + outcome.remarks,
            other_outputs=[_arrays(each) for each in outcome.other_outputs],
            program=program,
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
class _RanOnDevice(Computed):
    operator: Operator
    gpus: GpuHost
    adapter: Device
    job: Job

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
        outcome = self.gpus.run(self.adapter, make_job(twin, self.job.program, strict=False))
        return _arrays(outcome.outputs)


def _arrays(outputs: list[RawOutput]) -> list[Array]:
    return [each.numpy() for each in outputs]

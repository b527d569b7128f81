"""Holds what lives as long as the process, and picks the candidate that a request names."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from opverify.errors import InvalidCase, NoAdapter
from opverify.gpu.runtime.admission import check_program
from opverify.oracle.compute.chunks import time_limit
from opverify.oracle.core.operator import Operator, resolve
from opverify.service.candidates.base import Candidate, Computed, Kernels, Reported
from opverify.service.model.overflow import overflow_findings
from opverify.service.settings import Settings
from opverify.service.verification.turns import Turns
from opverify.service.verification.twins import TwinRun
from opverify.service.verification.verify import verify
from opverify.service.workers.gpu_host import GpuHost
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Program
from opverify.types.run import Problem, Submission
from opverify.types.tensor import Tensor
from opverify.types.verdict import Verdict

# Cases above either figure take turns.
_LARGE_BYTES = 32 << 20
_LARGE_WORK = 10**8


@dataclass
class Evaluation:
    verdict: Verdict
    outputs: list[Array] | None = None
    program: Program | None = None
    adapter: Device | None = None
    seconds: float = 0.0
    failed_twin: TwinRun | None = None


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._turns = Turns(settings.max_case_bytes)
        self.gpus = GpuHost(settings.workers, settings.case_timeout, self._turns.on_device)

    @contextmanager
    def resolved(self, case: Case) -> Iterator[Operator]:
        """The case's operator, once it is the case's turn."""
        operator = resolve(case, self.settings.limits)
        is_large = operator.nbytes > _LARGE_BYTES or operator.work > _LARGE_WORK
        turn = self._turns.take(operator.nbytes) if is_large else nullcontext()
        with turn, time_limit(3 * self.settings.case_timeout):
            yield operator

    def verify(self, case: Case, submission: Submission, with_tensors: bool = False) -> Evaluation:
        """Raises InvalidCase for a case that cannot be judged."""
        with self.resolved(case) as operator:
            started = time.perf_counter()
            candidate = self._candidate(operator, submission)
            verified = verify(operator, candidate, with_tensors=with_tensors, timed=submission.time)
            verdict, outputs = verified.verdict, verified.outputs
            if submission.in_graph and outputs:
                # A node that gives zeros is no fault of a test's author.
                verdict.warnings = [each for each in verdict.warnings if each.cause != "weak_case"]
                verdict.warnings += overflow_findings(operator, outputs)
            seconds = time.perf_counter() - started
            return Evaluation(verdict, outputs, candidate.program, candidate.adapter, seconds, verified.failed_twin)

    def evaluate(self, case: Case | None, submission: Submission) -> Evaluation:
        """For one case among many: one that cannot be judged is a result too."""
        if case is None:
            if submission.problem is None:
                raise InvalidCase("case", "the run does not hold this case, so the submission must")
            return self._unjudged(submission.problem, submission)
        try:
            return self.verify(case, submission)
        except InvalidCase as refusal:
            return self._unjudged(Problem.of(refusal), submission)

    def close(self) -> None:
        self.gpus.close()

    def _unjudged(self, problem: Problem, submission: Submission) -> Evaluation:
        evaluation = Evaluation(problem.verdict())
        # The problem may be the device itself.
        with suppress(InvalidCase, NoAdapter):
            if submission.is_wgsl:
                evaluation.adapter = self.gpus.pick(submission.device or self.settings.device)
                evaluation.verdict.device = evaluation.adapter.name
        return evaluation

    def _candidate(self, operator: Operator, submission: Submission) -> Candidate:
        if sum(each is not None for each in (submission.outputs, submission.program, submission.problem)) > 1:
            raise InvalidCase("outputs", "give outputs or a program, not both")
        if submission.twin and submission.outputs is None:
            raise InvalidCase("twin", "it goes with supplied outputs, and there are none")
        if submission.faults and submission.outputs is None and submission.problem is None:
            raise InvalidCase("faults", "they describe supplied outputs, and there are none")
        if submission.problem is not None:
            reported = Reported(submission.problem, submission.candidate)
            if submission.is_wgsl:
                reported.adapter = self.gpus.pick(submission.device or self.settings.device)
                reported.name = reported.adapter.name
            return reported
        if submission.outputs is not None:
            computed = Computed(self._arrays(submission.outputs), submission.faults, submission.remarks)
            twin = None
            if given := submission.twin:
                twin = TwinRun(given.number, resolve(given.case, self.settings.limits), self._arrays(given.outputs))
            return Reported(computed, submission.candidate, twin)
        if submission.program is not None:
            check_program(operator, submission.program, self.settings.max_wgsl)
        return Kernels(self.gpus, submission.device or self.settings.device, submission.program)

    def _arrays(self, outputs: list[Tensor]) -> list[Array]:
        self.settings.limits.check("max_case_bytes", sum(each.nbytes for each in outputs), "outputs", "bytes")
        return [tensor.numpy() for tensor in outputs]

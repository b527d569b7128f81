"""Holds what lives as long as the process, and judges the candidate that a request describes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from opverify.errors import CandidateError, InvalidCase, Unsupported
from opverify.oracle.compute.chunks import time_limit
from opverify.oracle.core.operator import Operator, resolve
from opverify.service.candidates.already_run import AlreadyRun
from opverify.service.candidates.served import ServedCandidates
from opverify.service.settings import Settings
from opverify.service.verification.turns import Turns
from opverify.service.verification.verify import Evaluation, verify
from opverify.service.workers.gpu_host import GpuHost
from opverify.types.candidate import BuiltInSpec, OutputsSpec, Problem, ProblemSpec, ServedSpec
from opverify.types.case import Case
from opverify.types.request import Submission

# Cases above either figure take turns.
_LARGE_BYTES = 32 << 20
_LARGE_WORK = 10**8
_TIMEOUTS_PER_CASE = 3
"""A whole case, with its oracle and its twins, may take this many times `case_timeout`."""


class Engine:
    def __init__(self, settings: Settings, gpus: GpuHost | None = None) -> None:
        """`gpus` takes the place of this machine's own."""
        self.settings = settings
        self._turns = Turns(settings.max_case_bytes)
        self.candidates = ServedCandidates(settings, self._turns.on_device, gpus)
        self.gpus = self.candidates.gpus

    @contextmanager
    def resolved(self, case: Case) -> Iterator[Operator]:
        """The case's operator, once it is the case's turn."""
        operator = resolve(case, self.settings.limits)
        with self._turn(operator):
            yield operator

    @contextmanager
    def _turn(self, operator: Operator) -> Iterator[None]:
        is_large = operator.nbytes > _LARGE_BYTES or operator.work > _LARGE_WORK
        turn = self._turns.take(operator.nbytes) if is_large else nullcontext()
        with turn, time_limit(_TIMEOUTS_PER_CASE * self.settings.case_timeout):
            yield

    def verify(
        self,
        case: Case,
        spec: ServedSpec,
        *,
        with_tensors: bool = False,
        timed: bool = False,
        with_twins: bool = True,
        rates_case: bool = True,
        ran: AlreadyRun | None = None,
    ) -> Evaluation:
        """Raises InvalidCase for a case that cannot be judged. `ran` is what `run_first` gave for it."""
        operator = ran.operator if ran else resolve(case, self.settings.limits)
        with self._turn(operator):
            started = time.perf_counter()
            try:
                candidate = ran or self.candidates.open(spec)
            except (Unsupported, CandidateError) as failure:
                return Evaluation(Problem.of_candidate(failure).verdict())
            evaluation = verify(
                operator,
                candidate,
                with_tensors=with_tensors,
                timed=timed,
                with_twins=with_twins,
                rates_case=rates_case,
            )
            evaluation.seconds = time.perf_counter() - started + (ran.seconds if ran else 0)
            return evaluation

    def run_first(self, submission: Submission) -> AlreadyRun | None:
        """Gets the outputs at once, for `evaluate` to judge later. None if only `evaluate` can tell what they are.

        That is so for users' WGSL, which runs many times and counts by its worst run.
        """
        case, spec = submission.case, submission.candidate
        if case is not None and isinstance(spec, BuiltInSpec | OutputsSpec):
            with suppress(InvalidCase):
                return AlreadyRun(self.candidates.open(spec), resolve(case, self.settings.limits))
        return None

    def evaluate(self, submission: Submission, ran: AlreadyRun | None = None) -> Evaluation:
        """For one case among many: one that cannot be judged is a result too."""
        case, spec = submission.case, submission.candidate
        if case is None and submission.model is not None:
            return Evaluation(submission.model.verdict())
        if case is None:
            if not isinstance(spec, ProblemSpec):
                raise InvalidCase("case", "the run does not hold this case, so the submission must")
            return self._unjudged(spec.problem, spec)
        # A weak case is a hint for the author of a test, and a node has none.
        rates_case = not submission.in_graph
        try:
            return self.verify(
                case, spec, ran=ran, timed=submission.time, with_twins=submission.twins, rates_case=rates_case
            )
        except InvalidCase as refusal:
            return self._unjudged(Problem.of_case(refusal), spec)

    def close(self) -> None:
        self.candidates.close()

    def _unjudged(self, problem: Problem, spec: ServedSpec) -> Evaluation:
        evaluation = Evaluation(problem.verdict())
        if adapter := self.candidates.adapter_of(spec):
            evaluation.adapter, evaluation.verdict.device = adapter, adapter.name
        return evaluation

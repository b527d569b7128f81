"""Starts and resumes runs, and takes the results that callers submit."""

import threading
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from opverify.errors import InvalidCase, LimitExceeded, OpverifyError
from opverify.formats.selection import may_be_operator
from opverify.gpu.codegen.registry import build_program
from opverify.service.fixtures import bundled_cases
from opverify.service.runs.jobs import judge_submission
from opverify.service.runs.plan import Plan, columns_for
from opverify.service.runs.records import Record, case_digest, make_record, pack_case, summarise, waiting_result
from opverify.service.runs.runner import Runner
from opverify.service.runs.store import Conflict, NotFound, Store
from opverify.service.verification.dispatch import Dispatcher
from opverify.types import wire
from opverify.types.candidate import OutputsSpec, ProblemSpec
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Program
from opverify.types.request import Submission
from opverify.types.run import LONGEST_TITLE, Result, Run, RunRequest


class Busy(OpverifyError):
    """Too much is waiting already."""

    code = "busy"


class Judged(NamedTuple):
    result: Result
    outputs: list[Array] | None
    """The candidate's outputs for the case, as they were judged."""


class RunManager:
    def __init__(self, dispatcher: Dispatcher, store: Store) -> None:
        self._dispatcher, self._engine, self.store = dispatcher, dispatcher.engine, store
        self._runner = Runner(dispatcher, store)
        self._queue_places = threading.Semaphore(self._engine.settings.max_queue)

    def start(self, request: RunRequest) -> Run:
        _refuse_contradictions(request)
        request = request.model_copy(update={"title": request.title or _title_of_selection(request)})
        if request.id is not None:
            with suppress(NotFound):
                return self._started_before(self.store.run(request.id), request)
        if request.total is not None:
            return self.store.create(request, request.total, owned=False)
        cases = self._select(request)
        if request.external is not None:
            return self._create(request, cases, [request.external.name])

        plan = Plan(columns=columns_for(request, self._dispatcher), rows=len(cases), is_timed=request.time)
        if not self._queue_places.acquire(blocking=False):
            raise Busy(f"{self._engine.settings.max_queue} runs are in progress, which is the limit (max_queue)")
        try:
            run = self._create(request, cases, [column.heading for column in plan.columns], plan)
        except BaseException:
            self._queue_places.release()
            raise
        self._runner.start(run.id, plan, self._queue_places.release)
        return run

    def resume(self) -> None:
        """Takes up the runs that an earlier server left unfinished."""
        for run, plan in self.store.adopt_unfinished().items():
            # The run was admitted once, so it goes on even if the limit has been lowered since.
            has_place = self._queue_places.acquire(blocking=False)
            self._runner.start(run, plan, self._queue_places.release if has_place else lambda: None, is_resumed=True)

    def submit(self, run: str, position: int, submission: Submission, with_outputs: bool = False) -> Judged:
        """Judges and stores a caller's case. Repeating a submission gives its result again; another is refused."""
        self._check_count(position + 1, "position")
        if self.store.is_owned(run):
            raise Conflict("this run computes its own results, and takes none from a caller")
        digest = wire.digest(submission)
        if judged := self._judge(run, position, submission, digest, with_outputs):
            return judged
        if self.store.detail(run, position).submission_digest != digest:
            raise Conflict(f"result {position} is stored already, from a different submission; start a new run")
        result = self.store.result(run, position)
        # What is stored for a failed twin are the twin's outputs, and not the case's.
        stored = self.store.outputs(run, position) if result.twin is None else None
        return Judged(result, None if stored is None else [tensor.numpy() for tensor in stored])

    def program(self, run: str, position: int) -> Program:
        """The Program that ran, or for a case that waits for the caller's device, the one to run."""
        if stored := self.store.part(run, position, "program"):
            return Program.model_validate_json(stored)
        if (device := self.store.external_device(run)) is None:
            raise NotFound("no Program ran for this result")
        with self._engine.resolved(self.store.case(run, position)) as operator:
            return build_program(operator, device)

    def close(self) -> None:
        self._runner.close()

    def _judge(self, run: str, position: int, submission: Submission, digest: str, with_outputs: bool) -> Judged | None:
        """Stores the result. None if the position has one already."""
        external = self.store.external_device(run)
        planned = None
        with suppress(NotFound):
            planned = self.store.result(run, position)
        if planned is not None:
            if planned.status is not None:
                return None
            submission = self._with_planned_case(run, position, submission)
        if external is None:
            job = partial(judge_submission, position, submission, digest, with_outputs)
            ((record, outputs),) = self._dispatcher.run(submission.candidate, [job], is_timed=submission.time)
            if record.lacks_own_case and submission.case:
                record.case = pack_case(submission.case)
        else:
            record, outputs = self._judge_external(run, position, submission, digest, external)
        return Judged(record.result, outputs) if self.store.put(run, record) else None

    def _judge_external(
        self, run: str, position: int, submission: Submission, digest: str, device: Device
    ) -> tuple[Record, list[Array] | None]:
        if not isinstance(submission.candidate, OutputsSpec | ProblemSpec):
            raise InvalidCase("outputs", "this run is on the caller's device, so it needs outputs or a problem")
        evaluation = self._engine.evaluate(submission)
        evaluation.adapter, evaluation.verdict.device = device, device.name
        with suppress(OpverifyError):
            evaluation.program = self.program(run, position)
        result = summarise(position, submission, evaluation)
        result.device = device.name
        return make_record(result, submission, evaluation, digest), evaluation.outputs

    def _with_planned_case(self, run: str, position: int, submission: Submission) -> Submission:
        case = self.store.case(run, position)
        if submission.case is not None and case_digest(submission.case) != case_digest(case):
            raise Conflict(f"the run holds a different case at position {position}")
        return submission.model_copy(update={"case": case})

    def _started_before(self, run: Run, request: RunRequest) -> Run:
        """A request that only shares its id must not be answered with another run's results."""
        is_same = (run.title, run.kind) == (request.title, request.kind)
        is_same &= self.store.external_device(run.id) == request.external
        if request.total is None:
            digests = [case_digest(case) for case in self._select(request)]
            asked = [(heading, digest) for heading in self._headings(request) for digest in digests]
            plan = self.store.plan(run.id)
            is_same &= asked == [
                (plan.column_of(result.position).heading if plan else result.device, result.case_digest)
                for result in self.store.results(run.id)
            ]
        else:
            is_same &= request.total <= run.total and not self.store.is_owned(run.id)
        if not is_same:
            raise Conflict(f"run {run.id} exists already, and was started by a different request")
        return run

    def _headings(self, request: RunRequest) -> list[str]:
        if request.external:
            return [request.external.name]
        return [column.heading for column in columns_for(request, self._dispatcher)]

    def _select(self, request: RunRequest) -> list[Case]:
        cases = list(bundled_cases() if request.cases is None else request.cases)
        if request.op:
            cases = [case for case in cases if may_be_operator(case.op, request.op)]
        if request.match:
            cases = [case for case in cases if request.match.lower() in (case.name or "").lower()]
        if not cases:
            raise InvalidCase("cases", "no case is left to run")
        return cases

    def _create(self, request: RunRequest, cases: list[Case], devices: list[str], plan: Plan | None = None) -> Run:
        self._check_count(len(cases) * len(devices), "cases")
        packed = [pack_case(case) for case in cases]
        if None in packed:
            raise LimitExceeded("cases", "a case is too large to be stored; submit it on its own")
        # A case without a name is called after its row, so that it has the same name on every device.
        waiting = [waiting_result(row, case) for row, case in enumerate(cases)]
        planned = (
            Record(result.model_copy(update={"position": column * len(cases) + row, "device": device}), packed[row])
            for column, device in enumerate(devices)
            for row, result in enumerate(waiting)
        )
        return self.store.create(request, len(cases) * len(devices), plan is not None, planned, plan)

    def _check_count(self, count: int, field: str) -> None:
        if count > (limit := self._engine.settings.max_run_cases):
            raise LimitExceeded(field, f"{count:,} results is above the limit of {limit:,} (max_run_cases)")


def _title_of_selection(request: RunRequest) -> str:
    """Tells untitled runs apart by what they keep."""
    if not (request.op or request.match):
        return ""
    words = [request.op, "fixtures" if request.cases is None else "cases", request.match and f"named *{request.match}*"]
    return " ".join(filter(None, words))[:LONGEST_TITLE]


def _refuse_contradictions(request: RunRequest) -> None:
    if request.total is not None and (request.cases is not None or request.external is not None):
        raise InvalidCase("total", "is for cases that are submitted one by one; leave it out here")
    if request.candidate is not None and (request.total is not None or request.external is not None):
        raise InvalidCase("candidate", "is for a run that the server computes; here each submission names its own")

"""Starts runs, and works through the ones that the server computes itself."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from opverify.errors import InvalidCase, LimitExceeded, OpverifyError, Stopped
from opverify.formats.selection import may_be_operator
from opverify.gpu.codegen.registry import build_program
from opverify.service.fixtures import bundled_cases
from opverify.service.runs.database import StoreError
from opverify.service.runs.records import Record, case_digest, make_record, pack_case, summarise, waiting_result
from opverify.service.runs.store import Conflict, NotFound, Store
from opverify.service.verification.engine import Engine
from opverify.types import wire
from opverify.types.candidate import BuiltInSpec, OnnxRuntimeSpec, OutputsSpec, ProblemSpec, ServedSpec
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.program import Program
from opverify.types.request import Submission
from opverify.types.run import Result, Run, RunRequest

_CONCURRENT_RUNS = 2
_log = logging.getLogger(__name__)


class Busy(OpverifyError):
    """Too much is waiting already."""

    code = "busy"


class Judged(NamedTuple):
    result: Result
    outputs: list[Array] | None
    """The candidate's outputs for the case, as they were judged."""


class _Column(NamedTuple):
    """One candidate on one device. A run takes each of its cases through each of its columns."""

    name: str
    spec: ServedSpec


class RunManager:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine, self.store = engine, store
        self._threads = ThreadPoolExecutor(_CONCURRENT_RUNS, thread_name_prefix="run")
        self._queue_places = threading.Semaphore(engine.settings.max_queue)
        self._closing = False

    def start(self, request: RunRequest) -> Run:
        _refuse_contradictions(request)
        if request.id is not None:
            with suppress(NotFound):
                return self._started_before(self.store.run(request.id), request)
        if request.total is not None:
            return self.store.create(request, request.total, owned=False)
        cases = self._select(request)
        if request.external is not None:
            return self._create(request, cases, [request.external.name], owned=False)

        columns = self._columns(request)
        if not self._queue_places.acquire(blocking=False):
            raise Busy(f"{self._engine.settings.max_queue} runs are waiting, which is the limit (max_queue)")
        try:
            run = self._create(request, cases, [column.name for column in columns], owned=True)
        except BaseException:
            self._queue_places.release()
            raise
        self._threads.submit(self._work, run.id, [column.spec for column in columns for _ in cases], request.time)
        return run

    def submit(self, run: str, position: int, submission: Submission) -> Judged:
        """Judges and stores a caller's case. Repeating a submission gives its result again; another is refused."""
        self._check_count(position + 1, "position")
        if self.store.is_owned(run):
            raise Conflict("this run computes its own results, and takes none from a caller")
        digest = wire.digest(submission)
        if judged := self._judge(run, position, submission, digest):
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
        self._closing = True
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _judge(self, run: str, position: int, submission: Submission, digest: str | None = None) -> Judged | None:
        """Stores the result. None if the position has one already."""
        external = self.store.external_device(run)
        planned = None
        with suppress(NotFound):
            planned = self.store.result(run, position)
        if planned is not None:
            if planned.status is not None:
                return None
            submission = self._with_planned_case(run, position, submission)
        if external is not None and not isinstance(submission.candidate, OutputsSpec | ProblemSpec):
            raise InvalidCase("outputs", "this run is on the caller's device, so it needs outputs or a problem")

        evaluation = self._engine.evaluate(submission)
        if external is not None:
            evaluation.adapter, evaluation.verdict.device = external, external.name
            with suppress(OpverifyError):
                evaluation.program = self.program(run, position)
        result = summarise(position, submission, evaluation)
        if planned is not None:
            result.device = planned.device
        elif external is not None:
            result.device = external.name
        is_stored = self.store.put(run, make_record(result, submission, evaluation, digest))
        return Judged(result, evaluation.outputs) if is_stored else None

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
            names = [request.external.name] if request.external else [each.name for each in self._columns(request)]
            digests = [case_digest(case) for case in self._select(request)]
            asked = [(name, digest) for name in names for digest in digests]
            is_same &= asked == [(result.device, result.case_digest) for result in self.store.results(run.id)]
        else:
            is_same &= request.total <= run.total and not self.store.is_owned(run.id)
        if not is_same:
            raise Conflict(f"run {run.id} exists already, and was started by a different request")
        return run

    def _columns(self, request: RunRequest) -> list[_Column]:
        """Raises Unsupported if this machine lacks the adapter or the runtime, before any run is made."""
        spec = request.candidate or BuiltInSpec()
        if isinstance(spec, OnnxRuntimeSpec):
            return [_Column(self._engine.candidates.open(spec).name or spec.kind, spec)]
        devices = [self._engine.gpus.pick(each or spec.device) for each in request.devices or [""]]
        return [_Column(device.name, BuiltInSpec(device=device.id)) for device in devices]

    def _select(self, request: RunRequest) -> list[Case]:
        cases = list(bundled_cases() if request.cases is None else request.cases)
        if request.op:
            cases = [case for case in cases if may_be_operator(case.op, request.op)]
        if request.match:
            cases = [case for case in cases if request.match.lower() in (case.name or "").lower()]
        if not cases:
            raise InvalidCase("cases", "no case is left to run")
        return cases

    def _create(self, request: RunRequest, cases: list[Case], devices: list[str], owned: bool) -> Run:
        self._check_count(len(cases) * len(devices), "cases")
        packed = [pack_case(case) for case in cases]
        if None in packed:
            raise LimitExceeded("cases", "a case is too large to be stored; submit it on its own")
        planned = (
            Record(waiting_result(column * len(cases) + row, case, device), packed[row])
            for column, device in enumerate(devices)
            for row, case in enumerate(cases)
        )
        return self.store.create(request, len(cases) * len(devices), owned, planned)

    def _check_count(self, count: int, field: str) -> None:
        if count > (limit := self._engine.settings.max_run_cases):
            raise LimitExceeded(field, f"{count:,} results is above the limit of {limit:,} (max_run_cases)")

    def _work(self, run: str, specs: list[ServedSpec], timed: bool) -> None:
        """`specs` has the candidate of each position."""
        try:
            for position, spec in enumerate(specs):
                if self._closing:
                    return
                self._judge(run, position, Submission(candidate=spec, time=timed))
            self.store.end(run, "done")
        except (Conflict, NotFound, Stopped):
            pass  # Cancelled or deleted meanwhile, or the server is shutting down.
        except Exception as problem:
            if not isinstance(problem, StoreError):
                _log.exception("run %s stopped", run)
            with suppress(OpverifyError):
                self.store.end(run, "interrupted", str(problem))
        finally:
            self._queue_places.release()


def _refuse_contradictions(request: RunRequest) -> None:
    if request.total is not None and (request.cases is not None or request.external is not None):
        raise InvalidCase("total", "is for cases that are submitted one by one; leave it out here")
    if request.candidate is not None and (request.total is not None or request.external is not None):
        raise InvalidCase("candidate", "is for a run that the server computes; here each submission names its own")
    if isinstance(request.candidate, OnnxRuntimeSpec) and request.devices:
        raise InvalidCase("devices", "ONNX Runtime picks its own device; leave this out")

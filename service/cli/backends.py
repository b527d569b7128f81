"""Where a command's cases are judged and recorded: in this process, or on a server."""

import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from opverify.errors import InvalidCase, OpverifyError, Stopped
from opverify.oracle.core.operator import Operator
from opverify.service.candidates.base import Computed
from opverify.service.settings import Settings
from opverify.service.workers.gpu_host import GpuHost
from opverify.types.candidate import OutputsSpec, Problem, ProblemSpec, ServedSpec
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.request import Submission
from opverify.types.run import Result, RunRequest, RunState
from opverify.types.verdict import Verdict

if TYPE_CHECKING:
    from opverify.service.runs.records import Record
    from opverify.service.verification.verify import Evaluation

_SECONDS_BETWEEN_COMMITS = 0.25
"""For the nodes of a model, most of which take less time to judge than a commit does."""


class Begun(NamedTuple):
    outputs: list[Array] | None
    """The very outputs that are judged, if there are any."""
    finish: Callable[[], Result]
    """Does what is left of judging and recording. Any thread may call it."""


class Backend(ABC):
    link: str | None = None
    """Where to look at the recorded run."""

    @abstractmethod
    def devices(self) -> list[Device]: ...

    @abstractmethod
    def verify(self, case: Case, spec: ServedSpec) -> Verdict:
        """Judges without recording."""

    @abstractmethod
    def outputs(self, operator: Operator, spec: ServedSpec) -> list[Array] | None:
        """What the candidate gives, if anything. Nothing is recorded, and nothing need be judged."""

    @abstractmethod
    def start(self, request: RunRequest) -> None: ...

    @abstractmethod
    def submit(self, position: int, submission: Submission) -> Result:
        """Judges and records."""

    @abstractmethod
    def begin(self, position: int, submission: Submission) -> Begun:
        """Does as much of `submit` as it takes to get the candidate's outputs."""

    @abstractmethod
    def state(self) -> RunState:
        """Of the recorded run, which someone may cancel in the dashboard."""

    @abstractmethod
    def end(self, finished: bool) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def recording(self, request: RunRequest) -> Iterator[None]:
        """Starts a run, and ends it as done or, if the block raises, as cancelled."""
        self.start(request)
        try:
            yield
        except BaseException as problem:
            if isinstance(problem, OpverifyError):
                # A cancelled run shows as the refusal of its next result.
                self.stop_if_cancelled()
            with suppress(OpverifyError):
                self.end(finished=False)
            raise
        self.end(finished=True)

    def stop_if_cancelled(self) -> None:
        try:
            state = self.state()
        except OpverifyError:
            return
        if state == "cancelled":
            raise Stopped("the run was cancelled")


class Local(Backend):
    """Verdicts never depend on the store: if that fails, the check goes on and says so."""

    def __init__(self, settings: Settings, keeps_run: bool, gpus: GpuHost | None = None) -> None:
        # Imported here and below, so that each backend starts without what only the other needs.
        from opverify.service.runs.store import Store
        from opverify.service.verification.engine import Engine

        self._engine = Engine(settings, gpus)
        self._store: Store | None = None
        self._run = ""
        self._unstored: list[Record] = []
        self._stored_at = 0.0
        self._committing = threading.Lock()
        if keeps_run:
            with self._storing():
                self._store = Store(settings.data_dir, settings.max_disk)

    def devices(self) -> list[Device]:
        return self._engine.gpus.devices()

    def verify(self, case: Case, spec: ServedSpec) -> Verdict:
        return self._engine.verify(case, spec).verdict

    def outputs(self, operator: Operator, spec: ServedSpec) -> list[Array] | None:
        computed = self._engine.candidates.open(spec).compute(operator)
        return computed.outputs if isinstance(computed, Computed) else None

    def start(self, request: RunRequest) -> None:
        if self._store:
            with self._storing():
                self._run = self._store.create(request, request.total or 0, owned=True).id
                self.link = f"#/runs/{self._run} in the dashboard of `opverify serve`"

    def submit(self, position: int, submission: Submission) -> Result:
        result = self._record(position, submission, self._engine.evaluate(submission))
        self._commit()
        return result

    def begin(self, position: int, submission: Submission) -> Begun:
        def finish(evaluation: "Evaluation") -> Result:
            result = self._record(position, submission, evaluation)
            if time.monotonic() > self._stored_at + _SECONDS_BETWEEN_COMMITS:
                self._commit()
            return result

        if ran := self._engine.run_first(submission):
            return Begun(ran.outputs, lambda: finish(self._engine.evaluate(submission, ran)))
        evaluation = self._engine.evaluate(submission)
        return Begun(evaluation.outputs, partial(finish, evaluation))

    def _record(self, position: int, submission: Submission, evaluation: "Evaluation") -> Result:
        from opverify.service.runs.records import make_record, summarise

        result = summarise(position, submission, evaluation)
        if self._store:
            with self._storing():
                record = make_record(result, submission, evaluation)
                with self._committing:
                    self._unstored.append(record)
        return result

    def _commit(self) -> None:
        with self._committing:
            records, self._unstored = self._unstored, []
            if records and (store := self._store):
                with self._storing():
                    store.put_all(self._run, records)
            self._stored_at = time.monotonic()

    def state(self) -> RunState:
        store = self._store
        return store.run(self._run).state if store else "running"

    def end(self, finished: bool) -> None:
        self._commit()
        if self._store:
            with self._storing():
                self._store.end(self._run, "done" if finished else "cancelled")

    def close(self) -> None:
        self._engine.close()
        # A case may still be running after Ctrl-C; it must not find a closed store.
        store, self._store = self._store, None
        if store:
            store.close()

    @contextmanager
    def _storing(self) -> Iterator[None]:
        """If the block fails, nothing more is stored."""
        try:
            yield
        except OpverifyError as problem:
            self.stop_if_cancelled()
            print(f"opverify: results are not being stored: {problem}", file=sys.stderr)
            self._store = self.link = None


class Remote(Backend):
    def __init__(self, url: str) -> None:
        from opverify.client.http import Client

        self._client = Client(url)
        self._run = ""

    def devices(self) -> list[Device]:
        return self._client.devices()

    def verify(self, case: Case, spec: ServedSpec) -> Verdict:
        if isinstance(spec, ProblemSpec):
            return spec.problem.verdict()
        return self._client.verify(case, candidate=spec, tensors=False)

    def outputs(self, operator: Operator, spec: ServedSpec) -> list[Array] | None:
        verdict = self._client.verify(operator.node.case, candidate=spec)
        # After a twin's failure the tensors are the twin's.
        given = [each.actual.numpy() for each in verdict.outputs if each.actual is not None and verdict.twin is None]
        return given or None

    def start(self, request: RunRequest) -> None:
        self._run = self._client.start_run(request).id
        self.link = f"{self._client.url}/#/runs/{self._run}"

    def submit(self, position: int, submission: Submission) -> Result:
        try:
            return self._client.submit(self._run, position, submission)
        except InvalidCase as refusal:
            return self._record_refusal(position, submission, refusal)

    def begin(self, position: int, submission: Submission) -> Begun:
        if isinstance(spec := submission.candidate, OutputsSpec):
            return Begun([tensor.numpy() for tensor in spec.outputs], partial(self.submit, position, submission))
        try:
            reply = self._client.submit_for_outputs(self._run, position, submission)
        except InvalidCase as refusal:
            return Begun(None, partial(self._record_refusal, position, submission, refusal))
        # The results are kept until the command ends, and the tensors must not be.
        result = Result(**{name: getattr(reply, name) for name in Result.model_fields})
        return Begun(None if reply.outputs is None else [tensor.numpy() for tensor in reply.outputs], lambda: result)

    def state(self) -> RunState:
        return self._client.run(self._run).state

    def end(self, finished: bool) -> None:
        if finished:
            self._client.finish_run(self._run)
        else:
            self._client.cancel_run(self._run)

    def close(self) -> None:
        self._client.close()

    def _record_refusal(self, position: int, submission: Submission, refusal: InvalidCase) -> Result:
        """The server's limits on bodies may refuse one case; the others still count."""
        spec = ProblemSpec(problem=Problem.of_case(refusal), name=getattr(submission.candidate, "name", None))
        without_tensors = submission.model_copy(update={"case": None, "candidate": spec})
        return self._client.submit(self._run, position, without_tensors)

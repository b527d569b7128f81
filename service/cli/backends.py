"""Where a command's cases are judged and recorded: in this process, or on a server."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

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
    def submit_for_outputs(self, position: int, submission: Submission) -> tuple[Result, list[Array] | None]:
        """Like `submit`, and also returns the very outputs that were judged, if there are any."""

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
        return self.submit_for_outputs(position, submission)[0]

    def submit_for_outputs(self, position: int, submission: Submission) -> tuple[Result, list[Array] | None]:
        from opverify.service.runs.records import make_record, summarise

        evaluation = self._engine.evaluate(submission)
        result = summarise(position, submission, evaluation)
        if store := self._store:
            with self._storing():
                store.put(self._run, make_record(result, submission, evaluation))
        return result, evaluation.outputs

    def state(self) -> RunState:
        store = self._store
        return store.run(self._run).state if store else "running"

    def end(self, finished: bool) -> None:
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

    def submit_for_outputs(self, position: int, submission: Submission) -> tuple[Result, list[Array] | None]:
        if isinstance(submission.candidate, OutputsSpec):
            return self.submit(position, submission), [tensor.numpy() for tensor in submission.candidate.outputs]
        try:
            reply = self._client.submit_for_outputs(self._run, position, submission)
        except InvalidCase as refusal:
            return self._record_refusal(position, submission, refusal), None
        # The results are kept until the command ends, and the tensors must not be.
        result = Result(**{name: getattr(reply, name) for name in Result.model_fields})
        return result, None if reply.outputs is None else [tensor.numpy() for tensor in reply.outputs]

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

"""Where a command's cases are judged and recorded: in this process, or on a server."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from opverify.errors import InvalidCase, OpverifyError, Stopped
from opverify.service.settings import Settings
from opverify.service.verification.twins import as_failure_of_original
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.run import Problem, Result, RunRequest, RunState, Submission
from opverify.types.verdict import Verdict


class Backend(ABC):
    link: str | None = None
    """Where to look at the recorded run."""

    @abstractmethod
    def devices(self) -> list[Device]: ...

    @abstractmethod
    def verify(self, case: Case, submission: Submission) -> Verdict:
        """Judges without recording."""

    @abstractmethod
    def start(self, request: RunRequest) -> None: ...

    @abstractmethod
    def submit(self, position: int, submission: Submission) -> Result:
        """Judges and records."""

    @abstractmethod
    def submit_for_outputs(self, position: int, submission: Submission) -> tuple[Result, list[Array] | None]:
        """Also returns what the candidate computed."""

    @abstractmethod
    def state(self) -> RunState:
        """Of the recorded run, which someone may cancel in the dashboard."""

    @abstractmethod
    def end(self, finished: bool) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def recording(self, request: RunRequest) -> Iterator[None]:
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

    def __init__(self, settings: Settings, stores: bool) -> None:
        from opverify.service.runs.store import Store
        from opverify.service.verification.engine import Engine

        self._engine = Engine(settings)
        self._store: Store | None = None
        self._run = ""
        if stores:
            with self._storing():
                self._store = Store(settings.data_dir, settings.max_disk)

    def devices(self) -> list[Device]:
        return self._engine.gpus.devices()

    def verify(self, case: Case, submission: Submission) -> Verdict:
        return self._engine.verify(case, submission).verdict

    def start(self, request: RunRequest) -> None:
        if self._store:
            with self._storing():
                self._run = self._store.create(request, request.total or 0, owned=True).id
                self.link = f"#/runs/{self._run} in the dashboard of `opverify serve`"

    def submit(self, position: int, submission: Submission) -> Result:
        return self.submit_for_outputs(position, submission)[0]

    def submit_for_outputs(self, position: int, submission: Submission) -> tuple[Result, list[Array] | None]:
        from opverify.service.runs.records import make_record, summarise

        evaluation = self._engine.evaluate(submission.case, submission)
        result = summarise(position, submission.case, submission, evaluation)
        if store := self._store:
            with self._storing():
                store.put(self._run, make_record(result, submission.case, submission, evaluation))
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

    def verify(self, case: Case, submission: Submission) -> Verdict:
        if submission.problem is not None:
            return submission.problem.verdict()
        verdict = self._client.verify(
            case,
            outputs=submission.outputs,
            program=submission.program,
            device=submission.device,
            tensors=False,
        )
        if verdict.ok and (twin := submission.twin):
            on_twin = self._client.verify(twin.case, outputs=twin.outputs, tensors=False)
            return verdict if on_twin.ok else as_failure_of_original(on_twin, twin.number)
        return verdict

    def start(self, request: RunRequest) -> None:
        self._run = self._client.start_run(request).id
        self.link = f"{self._client.url}/#/runs/{self._run}"

    def submit(self, position: int, submission: Submission) -> Result:
        try:
            return self._client.submit(self._run, position, submission)
        except InvalidCase as problem:
            # The server's limits on bodies may refuse one case; the others still count.
            names = submission.model_dump(include={"name", "op", "file", "candidate"})
            return self._client.submit(self._run, position, Submission(**names, problem=Problem.of(problem)))

    def submit_for_outputs(self, position: int, submission: Submission) -> tuple[Result, list[Array] | None]:
        result, tensors = self.submit(position, submission), submission.outputs
        if tensors is None and submission.case is not None and result.status not in ("unsupported", "error"):
            verdict = self._client.verify(submission.case, program=submission.program, device=submission.device)
            tensors = [output.actual for output in verdict.outputs if output.actual is not None]
        return result, None if tensors is None else [tensor.numpy() for tensor in tensors]

    def state(self) -> RunState:
        return self._client.run(self._run).state

    def end(self, finished: bool) -> None:
        (self._client.finish_run if finished else self._client.cancel_run)(self._run)

    def close(self) -> None:
        self._client.close()

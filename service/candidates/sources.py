"""What `--with` names: turns each case into the submission that has it judged."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from opverify.errors import CandidateError, InvalidCase, OpverifyError, Unsupported, unknown
from opverify.oracle.core.operator import Operator, resolve
from opverify.oracle.judging.compare import Tolerance
from opverify.oracle.judging.judge import judge, matches
from opverify.service.candidates.conditions import Requirements
from opverify.service.candidates.kernel_folder import MANIFEST, KernelFolder
from opverify.service.candidates.runtimes.ort_session import NO_KERNEL
from opverify.service.settings import Settings
from opverify.service.verification.twins import run_twins
from opverify.service.workers.pool import WorkerPool
from opverify.spec.schemas import versions
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.run import Problem, Submission, TwinOutputs
from opverify.types.tensor import Tensor
from opverify.types.verdict import Finding

_RUNTIMES = {
    "onnxruntime": "opverify.service.candidates.runtimes.onnxruntime:OnnxRuntime",
    "python": "opverify.service.candidates.runtimes.python:Python",
    "command": "opverify.service.candidates.runtimes.command:Command",
}


class Source:
    """The built-in kernels, and the base of the others."""

    name: str | None = None
    needs_device = True
    is_wgsl = False

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.hunt_only: dict[str, list[str]] = {}
        self.requires: Requirements | None = None
        self.op: str | None = None
        """The one operator that it implements, if so."""

    def submission(self, case: Case) -> Submission:
        """Judge the submission's own case, to which a source may have added excused readings."""
        submission = Submission(case=case, candidate=self.name, is_wgsl=self.is_wgsl)
        if self.name is None:
            return submission
        try:
            operator = resolve(case, self._settings.limits)
        except InvalidCase as refusal:
            # Left empty, the submission would have a server with higher limits judge its built-in kernels instead.
            submission.problem = Problem.of(refusal)
            return submission
        try:
            self._fill(submission, operator)
        except Unsupported as refusal:
            submission.problem = Problem(status="unsupported", message=str(refusal)[:20_000])
        except (CandidateError, InvalidCase) as failure:
            submission.problem = Problem(status="error", message=str(failure)[:20_000])
        return submission

    def close(self) -> None:
        pass

    def _fill(self, submission: Submission, operator: Operator) -> None:
        raise NotImplementedError


class _Folder(Source):
    is_wgsl = True

    def __init__(self, settings: Settings, path: Path) -> None:
        super().__init__(settings)
        self._folder = KernelFolder(path)
        self.name, self.op, self.hunt_only = path.resolve().name, self._folder.op, self._folder.hunt_only
        self.requires = self._folder.requirements(settings.limits)

    def submission(self, case: Case) -> Submission:
        excused = list(dict.fromkeys([*case.excused, *self._folder.excused]))
        return super().submission(case.model_copy(update={"excused": excused}))

    def _fill(self, submission: Submission, operator: Operator) -> None:
        submission.program = self._folder.render(operator)


class RuntimeSource(Source):
    needs_device = False

    def __init__(self, settings: Settings, target: str, argument: str) -> None:
        super().__init__(settings)
        self.runs_models = target == _RUNTIMES["onnxruntime"]
        self._worker = WorkerPool(target, 1, settings.case_timeout, argument)
        try:
            self.name = str(self.call("describe"))[:300]
        except OpverifyError:
            self.close()
            raise

    def call(self, method: str, *arguments: Any) -> Any:
        return self._worker.call(method, *arguments)

    def _fill(self, submission: Submission, operator: Operator) -> None:
        case = operator.node.case.model_copy(update={"expected": None})
        for opset in _equivalent_opsets(operator):
            try:
                outputs = self._compute(case, operator, opset)
            except Unsupported as refusal:
                if str(refusal) != NO_KERNEL:
                    raise
            else:
                submission.outputs = [Tensor.from_numpy(each) for each in outputs]
                submission.twin = self._failing_twin(operator, opset, submission.remarks)
                return
        raise Unsupported(NO_KERNEL)

    def _compute(self, case: Case, operator: Operator, opset: int | None) -> list[Array]:
        return list(self.call("compute", case.model_copy(update={"opset": opset}), operator.outputs))

    def _failing_twin(self, operator: Operator, opset: int | None, remarks: list[Finding]) -> TwinOutputs | None:
        """The judge cannot run this candidate again, so the twins are run and looked at here."""
        for run in run_twins(operator, lambda twin: self._compute(twin.node.case, twin, opset), remarks):
            if not judge(run.operator, run.outputs).ok:
                outputs = [Tensor.from_numpy(each) for each in run.outputs]
                return TwinOutputs(number=run.number, case=run.operator.node.case, outputs=outputs)
        return None

    def close(self) -> None:
        self._worker.close()


def _equivalent_opsets(operator: Operator) -> Iterator[int | None]:
    """The case's opset and, if it names none, the older ones at which its answer is the same."""
    case = operator.node.case
    yield case.opset
    for opset in reversed(versions()[operator.node.op][:-1] if case.opset is None else []):
        with suppress(InvalidCase):
            older = resolve(case.model_copy(update={"opset": max(opset, 7)}), operator.node.limits)
            if matches(operator, [answer.rounded() for answer in older.answers()], Tolerance(0, 0)):
                yield max(opset, 7)


def open_source(spec: str | None, settings: Settings) -> Source:
    if spec in (None, "builtin"):
        return Source(settings)
    kind, _, argument = str(spec).partition(":")
    if kind in _RUNTIMES and not Path(str(spec)).is_dir():
        return RuntimeSource(settings, _RUNTIMES[kind], argument)
    with suppress(OSError):
        if (path := Path(str(spec))).is_dir() or path.name == MANIFEST:
            return _Folder(settings, path if path.is_dir() else path.parent)
    known = ["builtin", "onnxruntime:cpu", "onnxruntime:webgpu", "python:FILE.py:FUNCTION", "command:PROGRAM"]
    raise OpverifyError(f"--with names no kernel folder, and is an {unknown('candidate', spec, known)}")

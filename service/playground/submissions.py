"""Turns what the playground's editors hold into a submission."""

from pydantic import Field

from opverify.errors import CandidateError, InvalidCase, LimitExceeded, Unsupported
from opverify.oracle.core.operator import resolve
from opverify.service.playground import fixed_program
from opverify.service.playground.texts import read_one_case, read_outputs
from opverify.service.settings import Settings
from opverify.service.workers.pool import WorkerPool
from opverify.types.base import Strict
from opverify.types.candidate import BuiltInSpec, DeviceName, Problem, ProblemSpec, ProgramSpec, ServedSpec
from opverify.types.case import Case
from opverify.types.request import Submission

_MOST_FILES = 256
_TEMPLATE_WORKER = "opverify.service.workers.executors.templates:Templates"


class Draft(Strict):
    """With neither `outputs` nor `files`, the candidate is the one that `case` names, or else the built-in kernels."""

    case: str = Field(description="The text of one case in any JSON format, or of a body for /v1/verify.")
    outputs: str | None = Field(default=None, description="The text of a list of tensors.")
    files: dict[str, str] | None = Field(
        default=None, max_length=_MOST_FILES, description="A kernel folder's texts by name, kernel.toml among them."
    )
    device: DeviceName = None


class Playground:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # A template can loop or fill the memory, so it is rendered in a process that has limits and can be killed.
        self._templates = WorkerPool(_TEMPLATE_WORKER, size=1, timeout=settings.case_timeout)

    def submission(self, draft: Draft) -> Submission:
        request = read_one_case(draft.case, self._settings.max_nesting)
        case = Case(**{name: getattr(request, name) for name in Case.model_fields})
        named = [name for name in ("outputs", "program", "candidate") if getattr(request, name) is not None]
        if len(named) + (draft.outputs is not None) + (draft.files is not None) > 1:
            raise InvalidCase("", "give one thing to judge: outputs, a kernel's files, or a candidate in the case")
        # A case that cannot be judged is refused here, and leaves no run behind.
        operator = resolve(case, self._settings.limits)
        device = request.device or draft.device
        candidate: ServedSpec
        if draft.outputs is not None:
            candidate = read_outputs(draft.outputs, self._settings.max_nesting)
        elif draft.files is None:
            candidate = request.candidate_spec() if named else BuiltInSpec(device=device)
        elif fixed_program.PROGRAM_FILE in draft.files:
            program = fixed_program.from_files(draft.files, operator, self._settings.max_nesting)
            candidate = ProgramSpec(program=program, device=device)
        else:
            candidate = self._rendered(draft.files, case, device)
        return Submission(case=case, candidate=candidate, time=True)

    def close(self) -> None:
        self._templates.close()

    def _rendered(self, files: dict[str, str], case: Case, device: str | None) -> ProgramSpec | ProblemSpec:
        """Also adds the readings that the kernel excuses to `case`."""
        limit = self._settings.max_wgsl
        if (size := sum(len(name) + len(text) for name, text in files.items())) > limit:
            raise LimitExceeded("files", f"{size:,} bytes is above the limit of {limit:,} (max_wgsl)")
        try:
            program, excused = self._templates.call("render", files, case, self._settings.limits, limit)
        except (Unsupported, CandidateError) as failure:
            return ProblemSpec(problem=Problem.of_candidate(failure), is_wgsl=True, device=device)
        case.excused = list(dict.fromkeys([*case.excused, *excused]))
        return ProgramSpec(program=program, device=device)

"""--with FOLDER: WGSL templates and a kernel.toml."""

from pathlib import Path
from typing import Literal

from opverify.errors import CandidateError, InvalidCase, Unsupported
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import Operator, resolve
from opverify.service.candidates.base import Scope
from opverify.service.candidates.kernel_folder import KernelFolder
from opverify.service.candidates.users_wgsl import UsersWgsl
from opverify.service.settings import Settings
from opverify.service.workers.gpu_host import GpuHost
from opverify.service.workers.tint import Tint
from opverify.types.base import Strict
from opverify.types.candidate import DeviceName, Problem, ProblemSpec, ProgramSpec
from opverify.types.case import Case
from opverify.types.program import Program


class FolderSpec(Strict):
    kind: Literal["folder"] = "folder"
    path: Path
    device: DeviceName = None


class Folder(UsersWgsl):
    def __init__(self, spec: FolderSpec, gpus: GpuHost, settings: Settings) -> None:
        super().__init__(gpus, spec.device, Tint(settings))
        self._files = files = KernelFolder(spec.path)
        self.name = spec.path.resolve().name
        self.scope = Scope(files.op, files.excused, files.hunt_only, files.requirements(settings.limits))

    def program_for(self, operator: Operator) -> Program:
        try:
            return self._files.render(operator)
        except InvalidCase as malformed:
            # The case is valid, so it is the folder that made a Program which is not.
            raise CandidateError(str(malformed)) from None

    def close(self) -> None:
        self._tint.close()

    def _served_spec(self, case: Case, limits: Limits, with_twins: bool) -> ProgramSpec | ProblemSpec:
        """The templates are rendered here, and only the Program travels."""
        operator = resolve(case, limits)
        try:
            program = self.program_for(operator)
        except (Unsupported, CandidateError) as failure:
            return self._problem_spec(Problem.of_candidate(failure))
        return ProgramSpec(
            program=program, name=self.name, device=self.device, require_tint=self._requires_tint or None
        )

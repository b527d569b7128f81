"""A user's finished Program for one case."""

from opverify.gpu.runtime.admission import check_program
from opverify.oracle.core.operator import Operator
from opverify.service.candidates.users_wgsl import UsersWgsl
from opverify.service.workers.gpu_host import GpuHost
from opverify.service.workers.tint import Tint
from opverify.types.candidate import ProgramSpec
from opverify.types.program import Program


class OwnProgram(UsersWgsl):
    def __init__(self, spec: ProgramSpec, gpus: GpuHost, tint: Tint, max_wgsl: int) -> None:
        super().__init__(gpus, spec.device, tint, bool(spec.require_tint))
        self.name, self._program, self._max_wgsl = spec.name, spec.program, max_wgsl

    def program_for(self, operator: Operator) -> Program:
        """Raises InvalidCase if the Program does not fit the case."""
        check_program(operator, self._program, self._max_wgsl)
        return self._program

"""The built-in kernels."""

from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import Operator
from opverify.service.candidates.wgsl import WgslCandidate
from opverify.types.candidate import BuiltInSpec
from opverify.types.case import Case
from opverify.types.program import Program


class BuiltInKernels(WgslCandidate):
    def program_for(self, operator: Operator) -> Program:
        return build_program(operator, self._pick_adapter())

    def _served_spec(self, case: Case, limits: Limits, with_twins: bool) -> BuiltInSpec:
        return BuiltInSpec(device=self.device)

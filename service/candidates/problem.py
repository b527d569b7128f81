"""A candidate elsewhere that gave no outputs."""

from opverify.oracle.core.operator import Operator
from opverify.service.candidates.base import Candidate, NoOutputs
from opverify.service.candidates.outputs import UNNAMED
from opverify.types.candidate import ProblemSpec
from opverify.types.device import Device


class ReportedProblem(Candidate):
    def __init__(self, spec: ProblemSpec, adapter: Device | None) -> None:
        self.name, self.adapter, self._problem = spec.name or UNNAMED, adapter, spec.problem

    def compute(self, operator: Operator) -> NoOutputs:
        return NoOutputs(self._problem)

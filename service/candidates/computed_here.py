"""WGSL that runs in this command's browser and is judged on a server, to which only its outputs travel."""

from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.judge import judge
from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.service.verification.verify import RESULTS_VARY
from opverify.types.candidate import LONGEST_NAME
from opverify.types.device import Device


class ComputedHere(Candidate):
    def __init__(self, wgsl: Candidate, device: Device) -> None:
        self._wgsl = wgsl
        self.name = (f"{wgsl.name} on {device.name}" if wgsl.name else device.name)[:LONGEST_NAME]

    def compute(self, operator: Operator) -> Computed | NoOutputs:
        computed = self._wgsl.compute(operator)
        if isinstance(computed, Computed) and computed.other_outputs:
            # The outputs of only one run can travel, so it has to be a wrong one if there is any.
            runs = [computed.outputs, *computed.other_outputs]
            wrong = next((each for each in runs if not judge(operator, each).ok), None)
            computed.outputs = wrong or computed.outputs
            (computed.faults if wrong else computed.remarks).append(RESULTS_VARY)
        return computed

"""WGSL that runs in this command's browser and is judged on a server, to which only its outputs travel."""

from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.judge import judge
from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.service.verification.subgroups import worst_subgroup_size
from opverify.service.verification.verify import RESULTS_VARY, Evaluation, evaluate_run
from opverify.types.candidate import LONGEST_NAME
from opverify.types.device import Device


class ComputedHere(Candidate):
    def __init__(self, wgsl: Candidate, device: Device) -> None:
        self._wgsl = wgsl
        self.name = (f"{wgsl.name} on {device.name}" if wgsl.name else device.name)[:LONGEST_NAME]

    def compute(self, operator: Operator) -> Computed | NoOutputs:
        computed = self._wgsl.compute(operator)
        if isinstance(computed, Computed) and computed.with_other_subgroups:
            computed = _at_worst_subgroup_size(operator, computed)
        if isinstance(computed, Computed) and computed.other_outputs:
            # The outputs of only one run can travel, so it has to be a wrong one if there is any.
            runs = [computed.outputs, *computed.other_outputs]
            wrong = next((each for each in runs if not judge(operator, each).ok), None)
            computed.outputs = wrong or computed.outputs
            (computed.faults if wrong else computed.remarks).append(computed.variation or RESULTS_VARY)
        return computed


def _at_worst_subgroup_size(operator: Operator, first: Computed) -> Computed | NoOutputs:
    """The run that is to travel, with what the runs at other sizes have shown."""
    runs: list[tuple[Evaluation, Computed | NoOutputs]] = []

    def evaluate(run: Computed | NoOutputs) -> Evaluation:
        runs.append((evaluate_run(operator, run, with_tensors=False, timed=False, with_twins=True), run))
        return runs[-1][0]

    worst = worst_subgroup_size(first, evaluate)
    chosen = next(run for evaluation, run in runs if evaluation is worst)
    if isinstance(chosen, Computed):
        chosen.faults += [each for each in worst.verdict.diagnosis if each.cause == "assumes_subgroup_size"]
        chosen.remarks += [each for each in first.remarks if each not in chosen.remarks]
    return chosen

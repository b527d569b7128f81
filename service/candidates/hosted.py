"""What the candidates have in common that are handed a whole case, and give its outputs."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from opverify.errors import CandidateError, InvalidCase, NoKernel, Unsupported
from opverify.oracle.core.operator import Operator, resolve
from opverify.oracle.judging.compare import Tolerance
from opverify.oracle.judging.judge import matches
from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.service.verification.twins import TwinRun, run_twins
from opverify.spec.schemas import versions
from opverify.types.candidate import Problem
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor, TensorType
from opverify.types.verdict import Finding

_OLDEST_OPSET = 7
"""ONNX Runtime opens no model below this."""


class HostedCandidate(Candidate):
    @abstractmethod
    def _run(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        """NoKernel has the case tried at older opsets."""

    def compute(self, operator: Operator) -> Computed | NoOutputs:
        try:
            return self._compute(operator)
        except (Unsupported, CandidateError, InvalidCase) as failure:
            return NoOutputs(Problem.of_candidate(failure))

    def _compute(self, operator: Operator) -> Computed:
        try:
            return self._compute_at(operator.node.case.opset, operator)
        except NoKernel:
            for opset in _equivalent_older_opsets(operator):
                with suppress(NoKernel):
                    return self._compute_at(opset, operator)
            raise

    def _compute_at(self, opset: int | None, operator: Operator) -> Computed:
        def run(case_or_twin: Operator) -> list[Array]:
            case = case_or_twin.node.case.model_copy(update={"opset": opset, "expected": None})
            # Going through Tensor refuses what is no tensor of a known dtype, such as an array of objects.
            return [Tensor.from_numpy(each).numpy() for each in self._run(case, case_or_twin.outputs)]

        return _RanElsewhere(run(operator), operator=operator, run=run)


@dataclass(kw_only=True)
class _RanElsewhere(Computed):
    operator: Operator
    run: Callable[[Operator], list[Array]]

    def twin_runs(self, remarks: list[Finding]) -> Iterator[TwinRun]:
        return run_twins(self.operator, self.run, remarks)


def _equivalent_older_opsets(operator: Operator) -> Iterator[int]:
    """For a case that names no opset: those at which its answer is the same, the newest first."""
    case = operator.node.case
    if case.opset is not None:
        return
    for version in reversed(versions()[operator.node.op][:-1]):
        opset = max(version, _OLDEST_OPSET)
        with suppress(InvalidCase):
            older = resolve(case.model_copy(update={"opset": opset}), operator.node.limits)
            if matches(operator, [answer.rounded() for answer in older.answers()], Tolerance(0, 0)):
                yield opset

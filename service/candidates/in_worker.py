"""What the candidates that run other people's code have in common: a worker process, since it may crash or hang."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from opverify.errors import CandidateError, InvalidCase, OpverifyError, Unsupported
from opverify.oracle.core.operator import Operator
from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.service.verification.twins import TwinRun, run_twins
from opverify.service.workers.pool import WorkerPool
from opverify.types.candidate import LONGEST_NAME, Problem
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor
from opverify.types.verdict import Finding


class WorkerCandidate(Candidate):
    _method = "compute"
    """Of the object in the worker."""

    def __init__(self, workers: WorkerPool) -> None:
        """Starts a worker at once, so that a candidate that cannot start is one error and not one for each case."""
        self._workers = workers
        try:
            self.name = str(workers.call("describe"))[:LONGEST_NAME]
        except OpverifyError:
            self.close()
            raise

    def compute(self, operator: Operator) -> Computed | NoOutputs:
        try:
            return self._compute(operator)
        except (Unsupported, CandidateError, InvalidCase) as failure:
            return NoOutputs(Problem.of_candidate(failure))

    def close(self) -> None:
        self._workers.close()

    def _compute(self, operator: Operator) -> Computed:
        return self._compute_at(operator.node.case.opset, operator)

    def _compute_at(self, opset: int | None, operator: Operator) -> Computed:
        def run(case_or_twin: Operator) -> list[Array]:
            case = case_or_twin.node.case.model_copy(update={"opset": opset, "expected": None})
            arrays = self._workers.call(self._method, case, case_or_twin.outputs)
            # Going through Tensor refuses what is no tensor of a known dtype, such as an array of objects.
            return [Tensor.from_numpy(each).numpy() for each in arrays]

        return _RanInWorker(run(operator), operator=operator, run=run)


@dataclass(kw_only=True)
class _RanInWorker(Computed):
    operator: Operator
    run: Callable[[Operator], list[Array]]

    def twin_runs(self, remarks: list[Finding]) -> Iterator[TwinRun]:
        return run_twins(self.operator, self.run, remarks)

"""What the candidates that run other people's code have in common: a worker process, since it may crash or hang."""

from opverify.errors import OpverifyError
from opverify.service.candidates.hosted import HostedCandidate
from opverify.service.workers.pool import WorkerPool
from opverify.types.candidate import LONGEST_NAME
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType


class WorkerCandidate(HostedCandidate):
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

    def close(self) -> None:
        self._workers.close()

    def _run(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        return list(self._workers.call(self._method, case, outputs))

"""A candidate that has run on its case, and is still to be judged."""

import time

from opverify.oracle.core.operator import Operator
from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.types.dtypes import Array


class AlreadyRun(Candidate):
    def __init__(self, candidate: Candidate, operator: Operator) -> None:
        started = time.perf_counter()
        self._computed = candidate.compute(operator)
        self.seconds = time.perf_counter() - started
        self.operator, self.name, self.adapter = operator, candidate.name, candidate.adapter

    @property
    def outputs(self) -> list[Array] | None:
        return self._computed.outputs if isinstance(self._computed, Computed) else None

    def compute(self, operator: Operator) -> Computed | NoOutputs:
        assert operator is self.operator
        return self._computed

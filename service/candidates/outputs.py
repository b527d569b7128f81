"""Outputs that were computed elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass

from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import Operator, resolve
from opverify.service.candidates.base import Candidate, Computed
from opverify.service.verification.twins import TwinRun
from opverify.types.candidate import OutputsSpec
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor
from opverify.types.verdict import Finding

UNNAMED = "supplied outputs"


class SuppliedOutputs(Candidate):
    def __init__(self, spec: OutputsSpec) -> None:
        self.name, self._spec = spec.name or UNNAMED, spec

    def compute(self, operator: Operator) -> Computed:
        spec, limits = self._spec, operator.node.limits
        computed = _Supplied(_arrays(spec.outputs, limits), spec.faults, spec.remarks)
        if twin := spec.twin:
            computed.twin = TwinRun(twin.number, resolve(twin.case, limits), _arrays(twin.outputs, limits))
        return computed


@dataclass
class _Supplied(Computed):
    twin: TwinRun | None = None

    def twin_runs(self, remarks: list[Finding]) -> Iterator[TwinRun]:
        if self.twin is not None:
            yield self.twin


def _arrays(outputs: list[Tensor], limits: Limits) -> list[Array]:
    """The size is checked first, since a tensor may be a short recipe for a huge array."""
    limits.check("max_case_bytes", sum(each.nbytes for each in outputs), "outputs", "bytes")
    return [tensor.numpy() for tensor in outputs]

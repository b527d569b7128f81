"""ONNX Runtime on the hosts of a server's fleet, which the command's own machine need not have."""

from opverify.errors import Unsupported
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import Operator
from opverify.service.candidates.base import Candidate, Computed
from opverify.types.candidate import OnnxRuntimeSpec
from opverify.types.case import Case


class OnHosts(Candidate):
    def __init__(self, spec: OnnxRuntimeSpec) -> None:
        self._spec = spec

    def compute(self, operator: Operator) -> Computed:
        raise Unsupported("it runs only on the hosts")

    def _served_spec(self, case: Case, limits: Limits, with_twins: bool) -> OnnxRuntimeSpec:
        return self._spec

"""The interface of every candidate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opverify.errors import InvalidCase, Unsupported
from opverify.oracle.core.limits import DEFAULT_LIMITS, Limits
from opverify.oracle.core.operator import Operator, resolve
from opverify.oracle.judging.judge import judge
from opverify.service.candidates.conditions import Requirements
from opverify.service.verification.twins import TwinRun
from opverify.types.candidate import OutputsSpec, Problem, ProblemSpec, ServedSpec, TwinOutputs
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Program
from opverify.types.request import Submission
from opverify.types.tensor import Tensor
from opverify.types.verdict import Finding, Timing


class Subgroups(NamedTuple):
    size: int
    is_emulated: bool


@dataclass
class Computed:
    """A candidate's outputs for one case. Kinds that can answer the judge's further questions override the methods."""

    outputs: list[Array]
    faults: list[Finding] = field(default_factory=list)
    """Misbehaviour that fails the case whatever the values."""
    remarks: list[Finding] = field(default_factory=list)
    other_outputs: list[list[Array]] = field(default_factory=list)
    """The outputs of repeated runs that gave something else."""
    variation: Finding | None = None
    """Why they differ, if that is known."""
    program: Program | None = None
    """What ran, if it was WGSL on this machine."""
    compilers: list[str] = field(default_factory=list)
    """Those that accepted a user's WGSL."""
    subgroups: Subgroups | None = None
    """Those that it ran with, if it uses any."""
    with_other_subgroups: Mapping[Subgroups, Callable[[], "Computed"]] = field(default_factory=dict)

    def twin_runs(self, remarks: list[Finding]) -> Iterator[TwinRun]:
        """Asked after a pass: the outputs on exact twins of the case. Twins left out are noted in `remarks`."""
        return iter(())

    def excuse(self) -> str | None:
        """Asked after a failure: why the device is to blame and not the candidate, if it is."""
        return None

    def time(self) -> Timing:
        raise Unsupported("only WGSL that runs on the server can be timed")


@dataclass
class NoOutputs:
    """A candidate refused a case, or failed on it."""

    problem: Problem
    program: Program | None = None
    """What was meant to run, if it got that far."""
    compilers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scope:
    """What a candidate says about the cases that it is meant for."""

    op: str | None = None
    """The only operator that it implements."""
    excused: Sequence[str] = ()
    """Readings to add to every case's `excused`."""
    hunt_only: Mapping[str, list[str]] = field(default_factory=dict)
    requires: Requirements | None = None


class Candidate(ABC):
    name: str | None = None
    """What reports call it. The built-in kernels go by their device alone."""
    adapter: Device | None = None
    """The device of a WGSL candidate, once it has been asked to compute."""
    scope = Scope()

    @abstractmethod
    def compute(self, operator: Operator) -> Computed | NoOutputs: ...

    def submission(self, case: Case, limits: Limits = DEFAULT_LIMITS, with_twins: bool = True) -> Submission:
        """What has this candidate judged on `case`, here or on a server. Its case may have more `excused` readings."""
        excused = list(dict.fromkeys([*case.excused, *self.scope.excused]))
        if excused != case.excused:
            case = case.model_copy(update={"excused": excused})
        try:
            spec = self._served_spec(case, limits, with_twins)
        except InvalidCase as refusal:
            spec = self._problem_spec(Problem.of_case(refusal))
        return Submission(case=case, candidate=spec, twins=with_twins)

    def start(self) -> None:  # noqa: B027 (most kinds are ready once they are made)
        """Called before the first case, once a browser that it needs is there. Raises if it cannot work at all."""

    def close(self) -> None:  # noqa: B027 (most kinds hold nothing)
        """Ends any process that it has started."""

    def _served_spec(self, case: Case, limits: Limits, with_twins: bool) -> ServedSpec:
        """By default the candidate computes here, and only its outputs travel."""
        computed = self.compute(resolve(case, limits))
        if isinstance(computed, NoOutputs):
            return self._problem_spec(computed.problem)
        remarks = list(computed.remarks)
        twin = _first_failing_twin(computed, remarks) if with_twins else None
        outputs = [Tensor.from_numpy(each) for each in computed.outputs]
        return OutputsSpec(outputs=outputs, name=self.name, twin=twin, faults=computed.faults, remarks=remarks)

    def _problem_spec(self, problem: Problem) -> ProblemSpec:
        return ProblemSpec(problem=problem, name=self.name)


def _first_failing_twin(computed: Computed, remarks: list[Finding]) -> TwinOutputs | None:
    """Whoever judges supplied outputs cannot run their candidate again, so the twins are run and looked at first."""
    for run in computed.twin_runs(remarks):
        if not judge(run.operator, run.outputs, rates_case=False).ok:
            outputs = [Tensor.from_numpy(each) for each in run.outputs]
            return TwinOutputs(number=run.number, case=run.operator.node.case, outputs=outputs)
    return None

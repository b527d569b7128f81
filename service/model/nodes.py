"""Runs nodes on the candidate, and judges each on the inputs that it really got, so that errors do not compound."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from opverify.errors import InvalidCase, NoKernel, NotCovered
from opverify.oracle.core.operator import Operator, resolve
from opverify.service.candidates.base import Candidate, Computed
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.model.exact import Oracle, UnsuitableInputs
from opverify.service.model.graphs import integer_of
from opverify.service.model.lookahead import Lookahead
from opverify.service.model.outline import Outline
from opverify.service.model.repeats import are_small, remembering, small_content
from opverify.service.model.values import UNKNOWN, Value
from opverify.service.model.visit import Visit, VisitId
from opverify.types.candidate import Problem, ProblemSpec
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.model import NodeName
from opverify.types.request import Submission
from opverify.types.run import Result
from opverify.types.tensor import TensorType

FLOAT32_ACCURACY = 1
"""An `accuracy_level` above this lets a product work in a narrower type."""


class Venue(Protocol):
    """Where the candidate is judged, and where results go."""

    candidate: Candidate

    def submission(self, case: Case, candidate: Candidate | None = None, with_twins: bool = True) -> Submission: ...

    def record(self, submission: Submission) -> tuple[Result, list[Array] | None]:
        """Judges, and stores the result at the next position. Also gives the outputs that were judged."""

    def outputs(self, operator: Operator) -> list[Array] | None:
        """The candidate's, unjudged. None if it gives none."""


@dataclass
class Checked:
    """A visit's result, and its place in the graph."""

    id: VisitId
    sources: set[VisitId]
    result: Result
    has_oracle: bool
    order: int = 0
    """Its place in the walk. Its result may be older, and shared with a node that it repeats."""
    is_left_to_cpu: bool = False
    is_lossy: bool = False
    """Whether it may have lost more than float32 arithmetic does, and still be right."""
    narrows_input: bool = False
    """Whether its `accuracy_level` lets the runtime round its input to fewer bits."""
    drift: float | None = None

    @property
    def key(self) -> str:
        return self.id[0]

    @property
    def name(self) -> NodeName:
        return NodeName(position=self.result.position, op=self.result.op, name=self.result.name)

    @property
    def is_wrong(self) -> bool:
        return self.result.status in ("fail", "error")


class NodeRunner:
    def __init__(self, venue: Venue, oracle: Oracle, on_wrong: Callable[[Visit, Result], None]) -> None:
        self._venue, self._oracle, self._on_wrong = venue, oracle, on_wrong
        self._with_twins_passed: set[tuple[object, ...]] = set()
        self._passed: dict[tuple[object, ...], tuple[Checked, list[Value]]] = {}
        """By their `small_content`."""
        self._remembered = remembering(self._unjudged)
        self._lookahead: Lookahead | None = None

    def expect(self, outlines: list[Outline]) -> None:
        """The next walks will take that course."""
        if isinstance(runtime := self._venue.candidate, GraphRuntime) and runtime.is_distant:
            self._lookahead = Lookahead(runtime, outlines)

    def unjudged(self, visit: Visit) -> list[Value]:
        """A Compute. The oracle stands in where the candidate gives nothing that fits."""
        return self._noted(visit, self._remembered(visit))

    def judged(self, visit: Visit, name: str | None = None) -> tuple[Checked, list[Value]]:
        """Later nodes get the candidate's outputs, wrong or not, or a substitute if those do not fit."""
        content = small_content(visit)
        if content and content in self._passed:
            earlier, outputs = self._passed[content]
            result = earlier.result.model_copy(update={"name": name or visit.name})
            return replace(earlier, id=visit.id, sources=visit.sources, result=result), self._noted(visit, outputs)
        checked, outputs = self._judged(visit, name)
        if content and checked.has_oracle and not checked.is_wrong and are_small(outputs):
            self._passed[content] = checked, outputs
        return checked, self._noted(visit, outputs)

    def _look_ahead(self, visit: Visit) -> None:
        if self._lookahead:
            self._lookahead.before(visit)

    def _noted(self, visit: Visit, outputs: list[Value]) -> list[Value]:
        if self._lookahead:
            self._lookahead.after(visit, outputs)
        return outputs

    def _judged(self, visit: Visit, name: str | None) -> tuple[Checked, list[Value]]:
        self._look_ahead(visit)
        try:
            operator = resolve(visit.case(), visit.model.limits)
        except InvalidCase as refusal:
            problem = Problem(status="unsupported", message=f"not checked: {refusal}", code=NotCovered.code)
            result, _ = self._record(Submission(candidate=ProblemSpec(problem=problem)), visit, name)
            return Checked(visit.id, visit.sources, result, has_oracle=False), self._substitute(visit)
        # Twins depend on the shapes alone, and a model repeats its shapes in every layer.
        shapes = (*visit.form, *(each and str(each) for each in operator.node.inputs))
        with_twins = shapes not in self._with_twins_passed
        submission = self._venue.submission(operator.node.case, None, with_twins)
        has_no_kernel = isinstance(spec := submission.candidate, ProblemSpec) and spec.problem.code == NoKernel.code
        if has_no_kernel and (cpu := self._cpu):
            submission = self._venue.submission(operator.node.case, cpu, with_twins)
        result, outputs = self._record(submission, visit, name)
        checked = Checked(visit.id, visit.sources, result, has_oracle=True)
        checked.is_left_to_cpu = has_no_kernel or result.status == "unsupported"
        checked.narrows_input = integer_of(visit.node, "accuracy_level") > FLOAT32_ACCURACY
        checked.is_lossy = bool(result.readings) or checked.narrows_input
        if result.ok:
            self._with_twins_passed.add(shapes)
        if checked.is_wrong:
            self._on_wrong(visit, result)
        return checked, outputs if outputs is not None and _fit(outputs, operator) else self._substitute(visit)

    def own_outputs(self, operator: Operator) -> list[Array] | None:
        """What the runtime gives for the node, with its own fallback to the CPU if it has one."""
        outputs = self._venue.outputs(operator)
        if outputs is None and (cpu := self._cpu) and isinstance(computed := cpu.compute(operator), Computed):
            outputs = computed.outputs
        return outputs if outputs is not None and _fit(outputs, operator) else None

    @property
    def _cpu(self) -> Candidate | None:
        return self._venue.candidate.fallback if isinstance(self._venue.candidate, GraphRuntime) else None

    def _unjudged(self, visit: Visit) -> list[Value]:
        self._look_ahead(visit)
        try:
            outputs = self.own_outputs(resolve(visit.case(), visit.model.limits))
        except InvalidCase:
            outputs = None
        return outputs or self._substitute(visit)

    def _substitute(self, visit: Visit) -> list[Value]:
        try:
            return self._oracle.ideal(visit)
        except UnsuitableInputs:
            # The exact run got past this node, so an earlier one has spoilt its inputs.
            return [UNKNOWN] * len(visit.output_names)

    def _record(self, submission: Submission, visit: Visit, name: str | None) -> tuple[Result, list[Array] | None]:
        submission.name, submission.op, submission.in_graph = name or visit.name, visit.op, True
        return self._venue.record(submission)


def _fit(arrays: Sequence[Array], operator: Operator) -> bool:
    return [str(TensorType.of(each)) for each in arrays] == [str(each) for each in operator.outputs]

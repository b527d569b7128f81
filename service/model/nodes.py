"""Runs nodes on the candidate, and judges each on the inputs that it really got, so that errors do not compound."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Protocol

from opverify.caching import cached_property
from opverify.errors import InvalidCase, NoKernel, NotCovered
from opverify.oracle.core.operator import Operator, resolve
from opverify.service.candidates.base import Candidate, Computed
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.model.backlog import Backlog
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

    def begin(self, submission: Submission) -> tuple[list[Array] | None, Callable[[], Result]]:
        """The candidate's outputs, and a function that judges them and stores the result at the next position."""

    def outputs(self, operator: Operator) -> list[Array] | None:
        """The candidate's, unjudged. None if it gives none."""


@dataclass
class Checked:
    """A visit's result, and its place in the graph."""

    id: VisitId
    sources: set[VisitId]
    judging: Future[Result]
    has_oracle: bool
    order: int = 0
    """Its place in the walk."""
    own_name: str | None = None
    """Set if it repeats an earlier node, whose result it shares."""
    has_no_kernel: bool = False
    narrows_input: bool = False
    """Whether its `accuracy_level` lets the runtime round its input to fewer bits."""
    drift: float | None = None
    is_spoilt: bool = False
    """Whether it gave a NaN or an infinity, and did not in the exact run."""

    @cached_property
    def result(self) -> Result:
        """Waits until the node is judged."""
        result = self.judging.result()
        return result.model_copy(update={"name": self.own_name}) if self.own_name else result

    @property
    def is_left_to_cpu(self) -> bool:
        return self.has_oracle and (self.has_no_kernel or self.result.status == "unsupported")

    @property
    def is_lossy(self) -> bool:
        """Whether it may have lost more than float32 arithmetic does, and still be right."""
        return bool(self.result.readings) or self.narrows_input

    @property
    def key(self) -> str:
        return self.id[0]

    @property
    def name(self) -> NodeName:
        return NodeName(position=self.result.position, op=self.result.op, name=self.result.name)

    @property
    def is_wrong(self) -> bool:
        return _is_wrong(self.result)


class NodeRunner:
    def __init__(self, venue: Venue, oracle: Oracle, on_wrong: Callable[[Visit, Result], None]) -> None:
        self._venue, self._oracle, self._on_wrong = venue, oracle, on_wrong
        self.backlog = Backlog()
        self._with_twins: dict[tuple[object, ...], Checked] = {}
        """For each form and shapes, the latest node whose twins were asked for."""
        self._small: dict[tuple[object, ...], tuple[Checked, list[Value]]] = {}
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
        if content and content in self._small and not self._small[content][0].is_wrong:
            earlier, outputs = self._small[content]
            repeat = replace(earlier, id=visit.id, sources=visit.sources, own_name=name or visit.name)
            return repeat, self._noted(visit, outputs)
        checked, outputs = self._judged(visit, name)
        if content and checked.has_oracle and are_small(outputs):
            self._small[content] = checked, outputs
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
            judging, _ = self._record(Submission(candidate=ProblemSpec(problem=problem)), visit, name, nbytes=0)
            return Checked(visit.id, visit.sources, judging, has_oracle=False), self._substitute(visit)
        # Twins depend on the shapes alone, and a model repeats its shapes in every layer.
        shapes = (*visit.form, *(each and str(each) for each in operator.node.inputs))
        with_twins = not (shapes in self._with_twins and self._with_twins[shapes].result.ok)
        submission = self._venue.submission(operator.node.case, None, with_twins)
        has_no_kernel = isinstance(spec := submission.candidate, ProblemSpec) and spec.problem.code == NoKernel.code
        if has_no_kernel and (cpu := self._cpu):
            submission = self._venue.submission(operator.node.case, cpu, with_twins)
        judging, outputs = self._record(submission, visit, name, operator.nbytes)
        checked = Checked(visit.id, visit.sources, judging, has_oracle=True, has_no_kernel=has_no_kernel)
        checked.narrows_input = integer_of(visit.node, "accuracy_level") > FLOAT32_ACCURACY
        if with_twins:
            self._with_twins[shapes] = checked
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

    def _record(
        self, submission: Submission, visit: Visit, name: str | None, nbytes: int
    ) -> tuple[Future[Result], list[Array] | None]:
        submission.name, submission.op, submission.in_graph = name or visit.name, visit.op, True
        outputs, finish = self._venue.begin(submission)

        def judge() -> Result:
            if _is_wrong(result := finish()):
                self._on_wrong(visit, result)
            return result

        return self.backlog.add(judge, nbytes), outputs


def _is_wrong(result: Result) -> bool:
    return result.status in ("fail", "error")


def _fit(arrays: Sequence[Array], operator: Operator) -> bool:
    return [str(TensorType.of(each)) for each in arrays] == [str(each) for each in operator.outputs]

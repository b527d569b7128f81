"""Checks a whole model: every node, the outputs, and the graph that the runtime really runs."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

from opverify.oracle.compute.blas import one_blas_thread
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.model.blame import Blame, Inquiry
from opverify.service.model.drift import Drift
from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import Experiments
from opverify.service.model.harm import measure_harm
from opverify.service.model.nodes import Checked, NodeRunner, Venue
from opverify.service.model.reference import AllOutputs, Reference, output_label, worst
from opverify.service.model.steadied import Steadied
from opverify.service.model.values import Value
from opverify.service.model.visit import Visit, VisitId
from opverify.service.model.whole_graph import GraphOutcome, WholeGraph
from opverify.service.model.wording import MEASURE_THE_DRIFT, WORDING
from opverify.types.model import Counts, Harm, ModelReport, OutputError
from opverify.types.run import Result

_SUSPECTS_OF_A_FAILURE = 3
_PATIENCE_SECONDS = 15
_NOTICEABLE_ERROR = 0.01
_FINE = ("healthy", "sensitive")
_RunNode = Callable[[Visit], tuple[Checked, list[Value]]]


@dataclass
class _Walked:
    """A run of the candidate, node by node."""

    reference: Reference
    experiments: Experiments
    nodes: list[Checked]
    outputs: AllOutputs
    errors: list[OutputError]
    start: Checked | None
    """Where the error of the worst output starts."""


@dataclass
class ModelCheck:
    venue: Venue
    oracle: Oracle
    announce: Callable[[str], None]
    """Is told what the check is doing."""
    on_wrong: Callable[[Visit, Result], None]
    """Is called for the first visit on which a node is wrong."""
    nodes: list[Checked] = field(default_factory=list)
    wrong_visits: dict[str, Visit] = field(default_factory=dict)
    outputs: AllOutputs = field(default_factory=dict)
    """Of the node-by-node run."""

    def __post_init__(self) -> None:
        self.runner = NodeRunner(self.venue, self.oracle, self._note_wrong)

    def run(self, reference: Reference, suspects: int | None = None) -> ModelReport:
        """`suspects` is how many nodes to rank by harm. By default a few, if something is wrong and it is quick."""
        with closing(self.runner.backlog), one_blas_thread():
            return self._run(reference, suspects)

    def _run(self, reference: Reference, suspects: int | None) -> ModelReport:
        started = time.monotonic()
        walked = telling = self._walk(reference, self.runner.judged)
        self.nodes, self.outputs, walk_seconds = walked.nodes, walked.outputs, time.monotonic() - started
        self.announce("looking for the cause")
        blame = self._inquiry(walked).blame(walked.errors, walked.start)
        if blame.cause == "sensitive" and self._inquiry(walked).could_lose_more:
            self.announce("looking behind the model's sensitive values")
            steadied = self._walk(Steadied(reference, self.oracle).reference, self._again())
            if (behind := self._blame_behind(steadied)).cause not in _FINE:
                blame, telling = behind, steadied
        harm = []
        if suspects is not None:
            harm = list(self._harms(telling, blame, suspects))
        elif blame.cause not in _FINE:
            harms = self._harms(telling, blame, _SUSPECTS_OF_A_FAILURE)
            # A verdict must not wait long for figures that nobody asked for.
            while time.monotonic() + walk_seconds < started + _PATIENCE_SECONDS and (measured := next(harms, None)):
                harm.append(measured)
        harm.sort(key=lambda each: -each.share)
        graph = GraphOutcome()
        # With a wrong node, the graph's difference would say nothing new.
        if blame.cause in _FINE and isinstance(runtime := self.venue.candidate, GraphRuntime):
            self.announce("running the graph in one piece")
            graph = WholeGraph(
                runtime, self.runner, self.oracle, reference, walked.experiments, self.nodes, self.outputs, walk_seconds
            ).check()
            self.runner.backlog.finish()
        return self._report(reference, graph.blame or blame, walked.errors, telling.start, harm, graph)

    def _inquiry(self, walked: _Walked) -> Inquiry:
        return Inquiry(walked.reference, self.oracle, walked.experiments, walked.nodes)

    def _blame_behind(self, steadied: _Walked) -> Blame:
        blame = self._inquiry(steadied).blame(steadied.errors, steadied.start)
        if blame.cause == "model_nan":
            # Unlike in the exact model, the held values are rounded.
            return Blame("nan_from_rounding", blame.node, "rounding its inputs turns its result into NaN")
        return blame

    def _harms(self, walked: _Walked, blame: Blame, count: int) -> Iterator[Harm]:
        self.announce("ranking nodes by harm")
        nodes = walked.nodes
        # To compute any other node exactly would count its faults as those of the node that it reads.
        honest = {each.key for each in nodes} - {each.key for each in nodes if each.is_wrong or each.is_lossy}

        def error_without(keys: Collection[str]) -> float:
            return walked.experiments.with_exact(keys, self.runner.unjudged, readers=honest).error

        return measure_harm(nodes, blame.node, worst(walked.errors), error_without, count)

    def _again(self) -> _RunNode:
        """For a further walk, which judges only the nodes that the first did not reach."""
        earlier = {each.id: each for each in self.nodes}

        def run_node(visit: Visit) -> tuple[Checked, list[Value]]:
            if visit.id not in earlier:
                checked, outputs = self.runner.judged(visit)
                self.nodes.append(checked)
                return checked, outputs
            return replace(earlier[visit.id], sources=visit.sources), self.runner.unjudged(visit)

        return run_node

    def _walk(self, reference: Reference, run_node: _RunNode) -> _Walked:
        nodes: list[Checked] = []
        last: dict[str, set[VisitId]] = {}

        def compute(visit: Visit) -> list[Value]:
            self.announce(f"node {len(nodes) + 1:,} of {reference.visits:,}")
            checked, outputs = run_node(visit)
            checked.order, checked.drift = len(nodes), reference.drift(visit, outputs)
            checked.is_spoilt = checked.drift == math.inf and reference.is_spoilt(visit, outputs)
            nodes.append(checked)
            return outputs

        def run_pass(inputs: dict[str, Value], name: str) -> dict[str, Value]:
            outputs = reference.walk.run(inputs, compute, name)
            last.update({output_label((output, name)): each for output, each in outputs.sources.items()})
            return outputs.values

        self.runner.expect(reference.outlines)
        outputs = reference.scenario.run(run_pass)
        errors = reference.errors(outputs)
        self.runner.backlog.finish()
        start = Drift(nodes).start(last[errors[0].name], worst(errors)) if errors else None
        return _Walked(reference, Experiments(reference, self.oracle), nodes, outputs, errors, start)

    def _note_wrong(self, visit: Visit, result: Result) -> None:
        if self.wrong_visits.setdefault(visit.key, visit) is visit:
            self.on_wrong(visit, result)

    def _report(
        self,
        reference: Reference,
        blame: Blame,
        errors: list[OutputError],
        start: Checked | None,
        harm: list[Harm],
        graph: GraphOutcome,
    ) -> ModelReport:
        gaps = [each for each in self.nodes if not each.has_oracle]
        counts = self._counts(reference, graph)
        if blame.cause in _FINE:
            if gaps:
                blame = Blame("unchecked", gaps[0], gaps[0].result.message)
            elif all(each.is_left_to_cpu for each in self.nodes):
                blame = Blame("unchecked", detail="the candidate ran none of the nodes")
        headline, next_step = WORDING[blame.cause]
        if blame.cause == "healthy" and not harm and worst(errors) > _NOTICEABLE_ERROR:
            next_step = MEASURE_THE_DRIFT
        return ModelReport(
            cause=blame.cause,
            headline=headline,
            node=blame.node.name if blame.node and blame.cause != "sensitive" else None,
            detail=blame.detail,
            next_step=next_step,
            lengths=reference.scenario.lengths,
            passes=[each.name for each in reference.scenario.passes[1:]],
            outputs=errors,
            graph_outputs=graph.errors,
            drift=_by_position(self.nodes),
            drift_start=start.name if start else None,
            harm=harm,
            counts=counts,
            remarks=graph.remarks,
            gaps=sorted({each.result.op for each in gaps}),
        )

    def _counts(self, reference: Reference, graph: GraphOutcome) -> Counts:
        def count(is_counted: Callable[[Checked], bool]) -> int:
            return len({each.key for each in self.nodes if is_counted(each)})

        return Counts(
            checked=count(lambda each: each.result.status != "unsupported"),
            wrong=count(lambda each: each.is_wrong),
            left_to_cpu=count(lambda each: each.is_left_to_cpu),
            without_oracle=count(lambda each: not each.has_oracle),
            not_reached=len(reference.walk.keys - {each.key for each in self.nodes}),
            fused_checked=len({each.visit_id[0] for each in graph.fused if each.checked or each.is_compared}),
            fused_without_oracle=len(
                {each.visit_id[0] for each in graph.fused if not (each.checked or each.is_compared)}
            ),
        )


def _by_position(nodes: list[Checked]) -> list[float | None]:
    """The drift at each result. A node that repeats an earlier one has no result of its own."""
    drifts: dict[int, float | None] = {}
    for each in nodes:
        drifts.setdefault(each.result.position, each.drift)
    return list(drifts.values())

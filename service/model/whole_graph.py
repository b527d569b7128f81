"""Runs the graph in one piece, as an application would, and holds it to what its nodes gave alone."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain

from opverify.errors import CandidateError, InvalidCase, Unsupported, WorkerTimedOut, quote
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.model.blame import Blame, blame_node
from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import Experiments
from opverify.service.model.fusions import FusedNode, Mismatch, OptimisedGraph, Steps
from opverify.service.model.margins import NEGLIGIBLE_ERROR, is_beyond, unexplained
from opverify.service.model.measures import magnitude
from opverify.service.model.nodes import Checked, NodeRunner
from opverify.service.model.probes import ProbedGraph
from opverify.service.model.reference import GARBAGE_ERROR, AllOutputs, Reference, output_label, worst
from opverify.service.model.stored import Model
from opverify.service.model.values import Value
from opverify.types.model import OutputError

_LONGEST_MESSAGE = 600
_REPEATED_WITHIN = 0.01
"""Two runs that are this close have rounded alike wherever the model magnifies rounding."""
_OTHER_MAGNITUDE = 30
"""Rounding makes no output this many times larger or smaller than it is in every other run."""
_SLOWER_THAN_ITS_NODES = 3
"""`case_timeout` is meant for one node. A graph gets this many times what its nodes took besides."""


@dataclass
class GraphOutcome:
    blame: Blame | None = None
    errors: list[OutputError] = field(default_factory=list)
    fused: list[FusedNode] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


class WholeGraph:
    def __init__(
        self,
        runtime: GraphRuntime,
        runner: NodeRunner,
        oracle: Oracle,
        reference: Reference,
        experiments: Experiments,
        nodes: Sequence[Checked],
        node_outputs: AllOutputs,
        node_seconds: float,
    ) -> None:
        """`nodes`, `node_outputs` and `node_seconds` are those of the node-by-node run."""
        self._runtime, self._reference, self._experiments = runtime, reference, experiments
        self._runner, self._oracle = runner, oracle
        self._nodes, self._node_outputs = nodes, node_outputs
        self._extra_seconds = _SLOWER_THAN_ITS_NODES * node_seconds
        self._file_of = cache(Model.as_file)

    def check(self) -> GraphOutcome:
        try:
            outputs = self._run(optimise=True)
        except (Unsupported, CandidateError) as failure:
            return GraphOutcome(self._blame_failure(failure))
        outcome, steps = GraphOutcome(None, self._reference.errors(outputs)), Steps()
        try:
            optimised = OptimisedGraph(self._runtime, self._reference, self._runner, self._oracle)
            if optimised.has_fusions or self._unconfirmed(outputs, [self._node_outputs]):
                steps = optimised.run()
        except (Unsupported, CandidateError, InvalidCase) as failure:
            outcome.remarks.append(f"fused nodes are not checked one by one: {failure}"[:_LONGEST_MESSAGE])
        if names := list(dict.fromkeys(steps.not_compared)):
            remark = f"the model's own nodes are no measure for {len(names):,} of the optimised graph's values"
            outcome.remarks.append(f"{remark}; the first is {quote(names[0])}")
        outcome.fused = list(steps.fused.values())
        outcome.blame = self._blame_step(steps) or self._blame_whole(outputs, steps)
        return outcome

    def _run(self, optimise: bool) -> AllOutputs:
        model = self._reference.walk.model
        return self._reference.scenario.run(lambda inputs, name: self._run_model(model, inputs, optimise))

    def _run_model(self, model: Model, inputs: dict[str, Value], optimise: bool = True) -> dict[str, Value]:
        file, extra_seconds = str(self._file_of(model)), self._extra_seconds
        outputs = self._runtime.run_model(file, inputs, optimise=optimise, extra_seconds=extra_seconds)
        return dict(zip((each.name for each in model.proto.graph.output), outputs, strict=True))

    def _blame_failure(self, failure: Unsupported | CandidateError) -> Blame:
        # Without its optimisations, a graph that was too slow would only keep the user waiting again.
        if not isinstance(failure, WorkerTimedOut):
            with suppress(Unsupported, CandidateError):
                self._run(optimise=False)
                detail = f"the graph runs in one piece only with the runtime's optimisations off: {failure}"
                return Blame("graph_optimisation", detail=detail[:_LONGEST_MESSAGE])
        return Blame("graph_execution", detail=f"the graph does not run in one piece: {failure}"[:_LONGEST_MESSAGE])

    def _blame_step(self, steps: Steps) -> Blame | None:
        judged = (each.checked for each in steps.fused.values() if each.checked)
        if wrong := next((each for each in judged if each.is_wrong), None):
            return Blame("wrong_fused_kernel", wrong, blame_node(wrong).detail)
        return self._blame_mismatch(steps.mismatches[0]) if steps.mismatches else None

    def _blame_mismatch(self, mismatch: Mismatch) -> Blame:
        own = next((each for each in self._nodes if each.id == mismatch.last_own), None)
        detail = _difference(mismatch.error)
        if without_oracle := [each for each in mismatch.fused if not each.checked]:
            return Blame("wrong_fused_kernel", own, f"{without_oracle[0].description}: {detail}")
        if mismatch.fused:
            return Blame("graph_optimisation", mismatch.fused[0].checked, f"{mismatch.fused[0].description}: {detail}")
        return Blame("graph_optimisation", own, f"in the optimised graph, {detail}")

    def _blame_whole(self, outputs: AllOutputs, steps: Steps) -> Blame | None:
        checked_runs = list(filter(None, [self._node_outputs, steps.outputs]))
        if not self._is_off(outputs, checked_runs):
            return self._not_confirmed(outputs, checked_runs)
        fusion = _first_to_drift(list(steps.fused.values()), self._nodes)
        is_lossy = fusion and fusion.checked and fusion.checked.is_lossy
        is_like_steps = steps.outputs and worst(self._reference.errors(outputs, steps.outputs)) <= NEGLIGIBLE_ERROR
        is_usable = worst(self._reference.errors(outputs)) <= GARBAGE_ERROR
        if is_usable and (is_lossy or (steps.is_coarse and is_like_steps)):
            # The optimiser has chosen a coarser kernel, which is right by its own definition.
            return None
        if self._is_off(self._run(optimise=False), checked_runs):
            return Blame("graph_execution", detail="the graph differs from its nodes even without optimisations")
        detail = "the graph agrees with its nodes once the runtime's fusions and other optimisations are off"
        if fusion:
            detail = f"{fusion.description}, gives another result than those nodes do; {detail}"
        return Blame("graph_optimisation", fusion.checked if fusion else None, detail)

    def _is_off(self, outputs: AllOutputs, checked_runs: list[AllOutputs]) -> bool:
        """Whether neither the nodes' own error nor that of honest rounding accounts for the graph's."""
        honest = chain([self._reference.errors(self._node_outputs)], self._experiments.honest_errors())
        if unexplained(self._reference.errors(outputs), honest):
            return True
        unconfirmed, others = self._unconfirmed(outputs, checked_runs), [self._reference.outputs, *checked_runs]
        keys = (key for key in outputs if output_label(key) in unconfirmed)
        return any(_has_other_magnitude(outputs[key], [run[key] for run in others]) for key in keys)

    def _unconfirmed(self, outputs: AllOutputs, checked_runs: list[AllOutputs]) -> list[str]:
        """The outputs that are far from exact and repeat those of no run whose steps were checked.

        A sensitive model's honest outputs are as far from the exact ones as garbage is, so only that tells them apart.
        """
        distances = chain.from_iterable(self._reference.errors(outputs, run) for run in checked_runs)
        repeated = {each.name for each in distances if each.relative_error <= _REPEATED_WITHIN}
        far = (each.name for each in self._reference.errors(outputs) if each.relative_error > GARBAGE_ERROR)
        return [name for name in far if name not in repeated]

    def _not_confirmed(self, outputs: AllOutputs, checked_runs: list[AllOutputs]) -> Blame | None:
        if not (names := self._unconfirmed(outputs, checked_runs)):
            return None
        detail, wrong = f"in one piece the graph gives another {quote(names[0])} than in checked steps", []
        try:
            probing = ProbedGraph(self._reference, self._oracle, self._runner.unjudged).check(self._run_model)
        except (Unsupported, CandidateError, InvalidCase) as failure:
            detail += f"; its inner values cannot be checked: {failure}"[:_LONGEST_MESSAGE]
        else:
            if wrong := probing.wrong:
                detail = f"in one piece, {_difference(wrong[0])}"
            elif probing.is_telling and not self._unconfirmed(outputs, [*checked_runs, probing.outputs]):
                return None
        if self._unconfirmed(self._run(optimise=False), checked_runs):
            return Blame("graph_unconfirmed", detail=detail)
        detail += "; with its optimisations off the graph agrees with its nodes"
        return Blame("graph_optimisation" if wrong else "graph_unconfirmed", detail=detail)


def _difference(error: OutputError) -> str:
    is_finite = math.isfinite(error.relative_error)
    how_far = f"by {error.relative_error:.2g} as a relative error" if is_finite else "wholly"
    return f"{quote(error.name)} differs from what the model's own nodes make of the same inputs, {how_far}"


def _has_other_magnitude(value: Value, others: list[Value]) -> bool:
    ours, theirs = magnitude(value), [magnitude(each) for each in others]
    return ours * _OTHER_MAGNITUDE < min(theirs) or ours > _OTHER_MAGNITUDE * max(theirs)


def _first_to_drift(fused: Sequence[FusedNode], nodes: Sequence[Checked]) -> FusedNode | None:
    drifts = {each.id: each.drift for each in nodes}
    pairs = ((each, each.drift, drifts.get(each.visit_id)) for each in fused)
    return next((each for each, ours, own in pairs if ours and own is not None and is_beyond(ours, own)), None)

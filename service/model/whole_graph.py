"""Runs the graph in one piece, as an application would, and holds it to what its nodes gave alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opverify.errors import CandidateError, InvalidCase, Unsupported
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.model.blame import SAME_SIZE, Blame, blame_node
from opverify.service.model.experiments import Experiments
from opverify.service.model.fusions import FusedNode, check_fusions
from opverify.service.model.nodes import Checked, NodeRunner
from opverify.service.model.reference import GARBAGE_ERROR, Reference, worst
from opverify.service.model.values import Value
from opverify.types.model import OutputError

_OTHER_ORDER = 8
"""A graph rounds elsewhere than its nodes do, and may be this many times as far from the exact outputs."""
_NEGLIGIBLE_ERROR = 2e-6
"""A few roundings of float32."""
_LONGEST_MESSAGE = 600


@dataclass
class GraphOutcome:
    blame: Blame | None = None
    errors: list[OutputError] = field(default_factory=list)
    fused: list[FusedNode] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


class WholeGraph:
    def __init__(self, runtime: GraphRuntime, reference: Reference, experiments: Experiments) -> None:
        self._runtime, self._reference, self._experiments = runtime, reference, experiments
        self._file = reference.walk.model.as_file()

    def check(self, runner: NodeRunner, nodes: Sequence[Checked], node_errors: list[OutputError]) -> GraphOutcome:
        try:
            errors = self._errors(optimise=True)
        except (Unsupported, CandidateError) as failure:
            detail = f"the graph does not run in one piece: {failure}"[:_LONGEST_MESSAGE]
            return GraphOutcome(Blame("graph_execution", detail=detail))
        outcome = GraphOutcome(None, errors)
        try:
            outcome.fused = check_fusions(self._runtime, self._reference, runner)
        except (Unsupported, CandidateError, InvalidCase) as failure:
            outcome.remarks.append(f"fused nodes are held to the outputs only: {failure}"[:_LONGEST_MESSAGE])
        fused = outcome.fused
        if wrong := next((each.checked for each in fused if each.checked and each.checked.is_wrong), None):
            outcome.blame = Blame("wrong_fused_kernel", wrong, blame_node(wrong).detail)
        elif self._is_off(errors, node_errors):
            outcome.blame = self._blame(errors, node_errors, _first_to_drift(fused, nodes))
        return outcome

    def _errors(self, optimise: bool) -> list[OutputError]:
        names = [each.name for each in self._reference.walk.model.proto.graph.output]

        def run_pass(inputs: dict[str, Value], name: str) -> dict[str, Value]:
            return dict(zip(names, self._runtime.run_model(str(self._file), inputs, optimise=optimise), strict=True))

        return self._reference.errors(self._reference.scenario.run(run_pass))

    def _is_off(self, errors: list[OutputError], node_errors: list[OutputError]) -> bool:
        """Whether neither the nodes' own error nor that of honest rounding accounts for the graph's."""
        unexplained = _beyond(errors, node_errors)
        honest = self._experiments.honest_errors()
        while unexplained and (others := next(honest, None)) is not None:
            unexplained = _beyond(unexplained, others)
        return bool(unexplained)

    def _blame(
        self, errors: list[OutputError], node_errors: list[OutputError], fusion: FusedNode | None
    ) -> Blame | None:
        if fusion and fusion.checked and fusion.checked.is_lossy and worst(errors) <= GARBAGE_ERROR:
            # The optimiser has chosen a coarser kernel, which is right by its own definition.
            return None
        if self._is_off(self._errors(optimise=False), node_errors):
            return Blame("graph_execution", detail="the graph differs from its nodes even without optimisations")
        detail = "the graph agrees with its nodes once the runtime's fusions and other optimisations are off"
        if fusion:
            detail = f"{fusion.description}, gives another result than those nodes do; {detail}"
        return Blame("graph_optimisation", fusion.checked if fusion else None, detail)


def _is_beyond(error: float, other: float) -> bool:
    if error > GARBAGE_ERROR:
        return min(error, 1) > SAME_SIZE * other
    return error > max(_OTHER_ORDER * other, _NEGLIGIBLE_ERROR)


def _beyond(errors: list[OutputError], others: list[OutputError]) -> list[OutputError]:
    by_name = {each.name: each for each in others}

    def is_beyond(ours: OutputError) -> bool:
        # Without such an output, the other run did not get that far.
        other = by_name.get(ours.name)
        if other is None:
            return False
        return _is_beyond(ours.relative_error, other.relative_error) or (other.is_finite and not ours.is_finite)

    return list(filter(is_beyond, errors))


def _first_to_drift(fused: Sequence[FusedNode], nodes: Sequence[Checked]) -> FusedNode | None:
    drifts = {each.id: each.drift for each in nodes}
    pairs = ((each, each.drift, drifts.get(each.visit_id)) for each in fused)
    return next((each for each, ours, own in pairs if ours and own is not None and _is_beyond(ours, own)), None)

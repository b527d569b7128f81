"""Checks the nodes that ONNX Runtime's optimiser puts in the place of the model's own, step by step."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import onnx

from opverify.errors import InvalidCase, OpverifyError
from opverify.oracle.core.operator import resolve
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.model.counterparts import Counterpart, Counterparts
from opverify.service.model.exact import Oracle
from opverify.service.model.graphs import all_nodes, first_output, op_of
from opverify.service.model.joining import join_nodes
from opverify.service.model.margins import NEGLIGIBLE_FOR_A_REWRITE
from opverify.service.model.nodes import Checked, NodeRunner
from opverify.service.model.reference import GARBAGE_ERROR, AllOutputs, Reference
from opverify.service.model.rewrites import Rewrites
from opverify.service.model.stored import Model, read_graph
from opverify.service.model.values import UNKNOWN, Value
from opverify.service.model.visit import Visit, VisitId
from opverify.service.model.walk import Walk
from opverify.types.model import OutputError

_COPIES = ("MemcpyFromHost", "MemcpyToHost")
_GLUE = (*_COPIES, "Cast", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Constant")
"""What the optimiser adds and moves about in great numbers. These are no fusions."""
_MOST_NAMED = 5
_NEGLIGIBLE_FOR_A_KERNEL = 1e-5
"""So far may a fused node without an oracle be from the nodes that it replaces, whatever their own error."""


@dataclass
class FusedNode:
    description: str
    """Such as "Gelu, fused from Div, Erf, Add, 2 Mul"."""
    visit_id: VisitId
    drift: float | None
    checked: Checked | None
    """None if its operator has no oracle."""
    is_compared: bool = False
    """Whether it has been held to the nodes that it replaces."""


@dataclass
class Mismatch:
    """A step that does not give what the model's own nodes do."""

    error: OutputError
    last_own: VisitId
    fused: list[FusedNode]


@dataclass
class Steps:
    """What came of running the optimised graph in steps."""

    outputs: AllOutputs | None = None
    fused: dict[VisitId, FusedNode] = field(default_factory=dict)
    mismatches: list[Mismatch] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    """The names of values for which the model's own nodes are no measure."""
    is_coarse: bool = False
    """Whether a fused node may rightly be further from exact than the nodes that it replaces."""


class OptimisedGraph:
    def __init__(self, runtime: GraphRuntime, reference: Reference, runner: NodeRunner, oracle: Oracle) -> None:
        """Raises Unsupported if the runtime does not show its optimised graph."""
        self._runtime, self._reference, self._runner = runtime, reference, runner
        model = reference.walk.model
        file = model.folder / "optimised.onnx"
        runtime.save_optimised(model.as_file(), file)
        self._optimised = Model(read_graph(file), model.folder, model.limits)
        graph = self._optimised.proto.graph
        self._descriptions = _describe(model.proto.graph, graph)
        for _, node in all_nodes(graph):
            if node.op_type in _COPIES:
                node.op_type = "Identity"
        self._members = join_nodes(graph, self._descriptions)
        fed = reference.scenario.passes[0].inputs
        self._counterparts = Counterparts(model.proto.graph, graph, self._descriptions, fed).by_key
        self._rewrites = Rewrites(model, runtime, oracle)
        self._steps = Steps()

    @property
    def has_fusions(self) -> bool:
        return bool(self._descriptions)

    def run(self) -> Steps:
        """Judges the fused nodes that have an oracle, and holds every step to the model's own nodes."""
        walk, scenario = Walk(self._optimised), self._reference.scenario
        self._steps.outputs = scenario.run(lambda inputs, name: walk.run(inputs, self._compute, name).values)
        return self._steps

    def _compute(self, visit: Visit) -> list[Value]:
        if counterpart := self._counterparts.get(visit.key):
            return [None, *self._compare(counterpart, visit)]
        if (description := self._descriptions.get(visit.key)) is None:
            return self._unjudged(visit)
        if _has_oracle(visit):
            checked, outputs = self._runner.judged(visit, f"{visit.name} ({description})")
        else:
            checked, outputs = None, self._unjudged(visit)
        drift = self._reference.drift(visit, outputs)
        self._steps.fused[visit.id] = FusedNode(f"{visit.node.op_type}, {description}", visit.id, drift, checked)
        return outputs

    def _unjudged(self, visit: Visit) -> list[Value]:
        if visit.op == "Identity":
            return visit.inputs
        if not any(each is UNKNOWN for each in visit.inputs):
            with suppress(OpverifyError):
                return self._runtime.run_model(*visit.own_model(self._members.get(visit.key, ())), optimise=False)
        return [UNKNOWN] * len(visit.output_names)

    def _compare(self, counterpart: Counterpart, visit: Visit) -> list[Value]:
        fused = list(filter(None, (self._steps.fused.get((key, visit.turn)) for key in sorted(counterpart.fused_keys))))
        negligible = NEGLIGIBLE_FOR_A_REWRITE if all(each.checked for each in fused) else _NEGLIGIBLE_FOR_A_KERNEL
        is_lossy = any(each.checked and each.checked.is_lossy for each in fused)
        # The next level is allowed where levels are compared. Anywhere after them it shows as a plain error.
        hides_levels = not counterpart.levels <= set(counterpart.compared)
        if is_lossy or hides_levels:
            negligible = GARBAGE_ERROR
        self._steps.is_coarse |= bool(fused) and (is_lossy or bool(counterpart.levels))
        comparison = self._rewrites.compare(counterpart, visit.inputs, negligible)
        if comparison.wrong:
            self._steps.mismatches.append(Mismatch(comparison.wrong, (counterpart.last_key, visit.turn), fused))
        if not comparison.is_telling:
            self._steps.not_compared += counterpart.compared
        for each in fused:
            each.is_compared |= comparison.is_telling and negligible < GARBAGE_ERROR
        return comparison.handed_on


def _has_oracle(visit: Visit) -> bool:
    with suppress(InvalidCase):
        return bool(resolve(visit.case(), visit.model.limits))
    return False


def _describe(original: onnx.GraphProto, optimised: onnx.GraphProto) -> dict[str, str]:
    """For the key of each fused node, what it was made from."""
    old, new = [node for _, node in all_nodes(original)], dict(all_nodes(optimised))
    writers = {name: node for node in old for name in node.output if name}
    # Around a float16 node the optimiser may add casts and rename its values, but the node keeps its name.
    unchanged = {(op_of(node), name) for node in old for name in (first_output(node), node.name) if name}
    surviving = {name for node in new.values() for name in node.output}
    descriptions = {}
    for key, node in new.items():
        is_same = (op_of(node), first_output(node)) in unchanged or (
            (op_of(node), node.name) in unchanged and first_output(node) not in writers
        )
        if not is_same and op_of(node) not in _GLUE:
            replaced = Counter(each.op_type for each in _replaced(node, writers, surviving))
            names = [op if count == 1 else f"{count} {op}" for op, count in replaced.items()]
            listed = ", ".join(names[:_MOST_NAMED]) + (" and more" if len(names) > _MOST_NAMED else "")
            descriptions[key] = f"fused from {listed}" if names else "added by the optimiser"
    return descriptions


def _replaced(fused: onnx.NodeProto, writers: dict[str, onnx.NodeProto], surviving: set[str]) -> list[onnx.NodeProto]:
    """The model's nodes that lead to the fused node's outputs, and whose results no longer exist."""
    waiting, nodes = [name for name in fused.output if name in writers], {}
    for name in waiting:
        if first_output(node := writers[name]) not in nodes and node.op_type != "Constant":
            nodes[first_output(node)] = node
            waiting += [each for each in node.input if each in writers and each not in surviving]
    return list(reversed(nodes.values()))

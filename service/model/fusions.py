"""Checks the nodes that ONNX Runtime's optimiser puts in the place of the model's own."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import onnx

from opverify.errors import InvalidCase, OpverifyError
from opverify.oracle.core.operator import resolve
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.model.graphs import all_nodes, first_output, op_of
from opverify.service.model.joining import join_nodes
from opverify.service.model.nodes import Checked, NodeRunner
from opverify.service.model.reference import Reference
from opverify.service.model.stored import Model, read_graph
from opverify.service.model.values import UNKNOWN, Value
from opverify.service.model.visit import Visit, VisitId
from opverify.service.model.walk import Walk

_COPIES = ("MemcpyFromHost", "MemcpyToHost")
_GLUE = (*_COPIES, "Cast", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Constant")
"""What the optimiser adds and moves about in great numbers. These are no fusions."""
_MOST_NAMED = 5


@dataclass
class FusedNode:
    description: str
    """Such as "Gelu, fused from Div, Erf, Add, 2 Mul"."""
    visit_id: VisitId
    drift: float | None
    checked: Checked | None
    """None if its operator has no oracle."""


def check_fusions(runtime: GraphRuntime, reference: Reference, runner: NodeRunner) -> list[FusedNode]:
    """Walks the optimised graph, if it has nodes that the model has not."""
    model = reference.walk.model
    file = model.folder / "optimised.onnx"
    runtime.save_optimised(model.as_file(), file)
    optimised = Model(read_graph(file), model.folder, model.limits)
    descriptions = _describe(model.proto.graph, optimised.proto.graph)
    if not descriptions:
        return []
    for _, node in all_nodes(optimised.proto.graph):
        if node.op_type in _COPIES:
            node.op_type = "Identity"
    members = join_nodes(optimised.proto.graph, descriptions)
    found: list[FusedNode] = []

    def run(visit: Visit) -> list[Value]:
        if visit.op == "Identity":
            return visit.inputs
        if not any(each is UNKNOWN for each in visit.inputs):
            with suppress(OpverifyError):
                return runtime.run_model(*visit.own_model(members.get(visit.key, ())), optimise=False)
        return [UNKNOWN] * len(visit.output_names)

    def compute(visit: Visit) -> list[Value]:
        if (description := descriptions.get(visit.key)) is None:
            return run(visit)
        checked, outputs = runner.judged(visit, f"{visit.name} ({description})") if _has_oracle(visit) else (None, None)
        outputs = run(visit) if outputs is None else outputs
        found.append(FusedNode(f"{visit.op}, {description}", visit.id, reference.drift(visit, outputs), checked))
        return outputs

    walk = Walk(optimised)
    reference.scenario.run(lambda inputs, name: walk.run(inputs, compute, name).values)
    return found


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

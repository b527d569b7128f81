"""Cuts a model at some of its values. A walk shows what arrives at each cut, and goes on with what it is given."""

from collections.abc import Mapping

import onnx
from onnx import helper

from opverify.service.model.graphs import all_graphs, all_nodes, inner_path, op_of, set_nodes, subgraphs
from opverify.service.model.stored import Model
from opverify.types.dtypes import NUMPY_DTYPES

_HELD = "opverify/held/"
Cuts = Mapping[str, str]
"""The dtype of each value, by its key: the path of its graph, and its name."""
Holdable = dict[str, dict[str, str]]
"""For the path of each graph, the keys of the names that its nodes can read."""


def held(name: str) -> str:
    """The name of what stands in for a value."""
    return _HELD + name


def is_held(name: str) -> bool:
    return name.startswith(_HELD)


def _results_of(graph: onnx.GraphProto) -> list[str]:
    return [name for node in graph.node if op_of(node) != "Constant" for name in node.output if name]


def holdable(graph: onnx.GraphProto) -> Holdable:
    """The results of nodes, and the inputs of the graphs within."""
    keys: Holdable = {"": {}}
    for path, each in all_graphs(graph):
        inputs = [value.name for value in each.input] if path else []
        keys[path] |= {name: path + name for name in [*inputs, *_results_of(each)]}
        keys |= {inner_path(path, node, name): dict(keys[path]) for node in each.node for name, _ in subgraphs(node)}
    return keys


def showing(model: Model, cuts: Cuts) -> Model:
    """A copy that has those values as further outputs. They must be outside any branch or loop."""
    changed = model.copy()
    outputs = changed.proto.graph.output
    known = {each.name for each in outputs}
    outputs.extend(_declared(name, dtype) for name, dtype in cuts.items() if name not in known)
    return changed


def holding(model: Model, cuts: Cuts) -> Model:
    """A copy for a walk, in which nodes read each of those values through an Identity whose output `is_held`."""
    changed = model.copy()
    # The inner graphs first, since writing a graph's nodes anew copies the graphs within them.
    for path, graph in reversed(list(all_graphs(changed.proto.graph))):
        inputs = [value.name for value in graph.input]
        if not (names := {name for name in [*inputs, *_results_of(graph)] if path + name in cuts}):
            continue
        for _, node in all_nodes(graph):
            node.input[:] = [held(name) if name in names else name for name in node.input]
        nodes = [_cut(name) for name in inputs if name in names]
        for node in graph.node:
            nodes += [node, *(_cut(name) for name in node.output if name in names)]
        set_nodes(graph, nodes)
    return changed


def _cut(name: str) -> onnx.NodeProto:
    return helper.make_node("Identity", [name], [held(name)])


def _declared(name: str, dtype: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(NUMPY_DTYPES[dtype]), None)

"""Pairs each step of an optimised graph with the model's own nodes that compute the same values.

An optimiser keeps the names of the values that it keeps. Both graphs are cut at those names.
"""

from collections import ChainMap
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import onnx
from onnx import helper

from opverify.service.model.graphs import (
    all_graphs,
    all_nodes,
    first_output,
    inner_path,
    names_read,
    set_nodes,
    subgraphs,
)

_OWN = "opverify/own/"
"""Comes before the name of a value that only the model's own nodes compute."""
_MOVING = ("Transpose", "Reshape", "Squeeze", "Unsqueeze", "Slice", "MaxPool")
"""ONNX Runtime moves a QuantizeLinear to before these, and their results keep their names."""


@dataclass
class Counterpart:
    """Some of the model's own nodes."""

    nodes: list[onnx.NodeProto]
    constants: set[str]
    """The initializers that they read."""
    inputs: list[str]
    compared: list[str]
    """The values that the optimised graph computes too."""
    last_key: str
    fused_keys: set[str]
    """Of the fused nodes that the optimised graph has in their place."""
    levels: set[str]
    """What they round to fixed levels. A fused kernel may well give the neighbouring level."""
    handed_on: list[str] = field(default_factory=list)
    """The values that later counterparts read, and that the optimised graph lacks."""


@dataclass
class _Scope:
    """What is known at one place in a graph, or in those around it."""

    writers: ChainMap[str, tuple[int, str, onnx.NodeProto]] = field(default_factory=ChainMap)
    """For each of the model's own values: the place of its node in the order of all, its key, and the node."""
    varying: set[str] = field(default_factory=set)
    """The model's own values that depend on an input. The optimiser may transpose any other and keep its name."""
    shared: set[str] = field(default_factory=set)
    """Those of them that the optimised graph has computed so far."""
    computed: dict[str, tuple[Counterpart, onnx.NodeProto]] = field(default_factory=dict)
    """Those that only a counterpart has, each with that and the node that stands for it."""

    def inner(self) -> "_Scope":
        return _Scope(self.writers.new_child(), set(self.varying), set(self.shared), dict(self.computed))


class Counterparts:
    def __init__(
        self, original: onnx.GraphProto, optimised: onnx.GraphProto, fused_keys: Collection[str], fed: Collection[str]
    ) -> None:
        """Puts a node for each counterpart into `optimised`, so that a walk brings it its values.

        That node takes the counterpart's `inputs` and then the `compared` values. It gives a value that nothing reads,
        and then those that are `handed_on`. `fed` names the given inputs, which may take an initializer's place.
        """
        self._own_graphs, self._fused_keys = dict(all_graphs(original)), fused_keys
        self._nodes_seen, self._unreliable = 0, _about_to_be_quantised(original)
        self.by_key: dict[str, Counterpart] = {}
        self._pair(optimised, "", _Scope(varying=set(fed), shared=set(fed)))

    def _pair(self, graph: onnx.GraphProto, path: str, scope: _Scope) -> None:
        self._enter(self._own_graphs[path], path, scope)
        unpaired: dict[str, set[str]] = {}
        """For each value under a new name, the fused nodes that have led to it."""
        nodes = []
        for node in graph.node:
            nodes.append(node)
            inner = {inner_path(path, node, name): each for name, each in subgraphs(node)}
            is_entered = bool(inner) and inner.keys() <= self._own_graphs.keys()
            for each in inner if is_entered else ():
                self._pair(inner[each], each, scope.inner())
            key = path + first_output(node)
            compared = [name for name in node.output if name in scope.varying and name not in self._unreliable]
            fused = {key} if key in self._fused_keys else set()
            fused = fused.union(*(unpaired.get(name, ()) for name in node.input))
            unpaired |= {name: fused for name in node.output if name not in compared}
            if compared and not is_entered:
                nodes.append(self._counterpart(compared, fused, path, scope))
            scope.shared.update(compared)
        set_nodes(graph, nodes)

    def _enter(self, own: onnx.GraphProto, path: str, scope: _Scope) -> None:
        inputs = {each.name for each in own.input} - {each.name for each in own.initializer}
        scope.varying |= inputs
        scope.shared |= inputs
        for node in own.node:
            self._nodes_seen += 1
            outputs = list(filter(None, node.output))
            scope.writers.update(dict.fromkeys(outputs, (self._nodes_seen, path + first_output(node), node)))
            if not scope.varying.isdisjoint(names_read(node)):
                scope.varying.update(outputs)

    def _counterpart(self, compared: list[str], fused_keys: set[str], path: str, scope: _Scope) -> onnx.NodeProto:
        nodes, inputs, constants = _leading_to(compared, scope)
        levels = scope.varying & {each.output[0] for each in nodes if each.op_type == "QuantizeLinear"}
        counterpart = Counterpart(nodes, constants, inputs, compared, scope.writers[compared[0]][1], fused_keys, levels)
        for name in set(inputs) - scope.shared:
            earlier, its_node = scope.computed[name]
            if name not in earlier.handed_on:
                earlier.handed_on.append(name)
                its_node.output.append(_OWN + name)
        read = [name if name in scope.shared else _OWN + name for name in inputs]
        label = f"opverify/counterpart/{len(self.by_key)}"
        node = helper.make_node("Counterpart", [*read, *compared], [label], domain="opverify")
        self.by_key[path + label] = counterpart
        written = scope.varying.intersection(name for each in nodes for name in each.output)
        scope.computed |= dict.fromkeys(written, (counterpart, node))
        return node


def _about_to_be_quantised(graph: onnx.GraphProto) -> set[str]:
    """The values that the optimiser may quantise already."""
    leading, moved = set[str](), set[str]()
    for _, node in reversed(list(all_nodes(graph))):
        if node.op_type in _MOVING and node.output[0] in leading:
            moved.add(node.output[0])
        if node.op_type == "QuantizeLinear" or first_output(node) in moved:
            leading.add(node.input[0])
    return moved


def _leading_to(names: Iterable[str], scope: _Scope) -> tuple[list[onnx.NodeProto], list[str], set[str]]:
    """The nodes that compute `names` from values that are known already; those values; and the constants read."""
    nodes: dict[int, onnx.NodeProto] = {}
    waiting, known, constants = list(names), set[str](), set[str]()
    for name in waiting:
        place, _, node = scope.writers[name]
        if place not in nodes:
            nodes[place] = node
            for each in names_read(node):
                if each in scope.shared or each in scope.computed:
                    known.add(each)
                elif each in scope.writers:
                    waiting.append(each)
                else:
                    constants.add(each)
    # A node with several outputs runs again for the others.
    known -= {name for node in nodes.values() for name in node.output}
    return [nodes[place] for place in sorted(nodes)], sorted(known), constants

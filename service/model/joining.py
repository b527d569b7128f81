"""Joins runs of nodes into one, so that a runtime computes each run with one session and not with dozens."""

from collections import Counter
from collections.abc import Collection
from itertools import groupby

import onnx
from onnx import helper

from opverify.service.model.control_flow import CONTROL_FLOW
from opverify.service.model.graphs import all_graphs, first_output, names_read, op_of
from opverify.service.model.sequences import SEQUENCE_OPERATORS

_MOST_NODES = 32
"""The weights of a run are in memory together."""
_WALKED = {*CONTROL_FLOW, *SEQUENCE_OPERATORS, "Constant", "Identity"}
"""A walk deals with these itself."""


def join_nodes(graph: onnx.GraphProto, staying: Collection[str]) -> dict[str, list[onnx.NodeProto]]:
    """Joins all nodes but those whose keys are `staying`. Returns the members of each new node, by its key."""
    members: dict[str, list[onnx.NodeProto]] = {}
    # The inner graphs first, since writing a graph's nodes anew copies the graphs within them.
    for path, each in reversed(list(all_graphs(graph))):
        nodes = list(onnx.GraphProto(node=each.node).node)
        readers = Counter(name for node in nodes for name in names_read(node))
        readers.update(output.name for output in each.output)
        kinds = [
            (op_of(node) in _WALKED or path + first_output(node) in staying, at // _MOST_NODES)
            for at, node in enumerate(nodes)
        ]
        del each.node[:]
        for (is_alone, _), places in groupby(range(len(nodes)), kinds.__getitem__):
            run = [nodes[at] for at in places]
            if is_alone:
                each.node.extend(run)
            elif (joined := _joined(run, readers)).output:
                each.node.append(joined)
                members[path + first_output(joined)] = run
    return members


def _joined(run: list[onnx.NodeProto], readers: Counter[str]) -> onnx.NodeProto:
    """`readers` counts those of each name in the whole graph."""
    written = [name for node in run for name in node.output if name]
    read_within = Counter(name for node in run for name in names_read(node))
    outputs = [name for name in written if readers[name] > read_within[name]]
    return helper.make_node("Joined", sorted(read_within.keys() - written), outputs, domain="opverify")

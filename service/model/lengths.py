"""Chooses the lengths that a model leaves open, by what exporters call them."""

import re
from collections.abc import Iterator

import onnx

from opverify.service.model.graphs import all_graphs, all_nodes, integer_of
from opverify.service.model.stored import Model

SEQUENCE_LENGTH = 8
_SPOKEN_TOKENS = 3
"""A model that speaks turns each token into thousands of samples."""
_BY_NAME = {
    "batch|^n$|^b$|beam": 1,
    "channel|^c$": 3,
    "height|width|^h$|^w$": 224,
    "sample": 4000,
    "feature|mel": 80,
    "head_(size|dim)|cache_dim": 64,
}
_IMAGE = (1, 3, 224, 224)


def is_total(symbol: str) -> bool:
    """Whether it counts the cached tokens and the new ones together, as "past_sequence_length + 1" does."""
    return "total" in symbol.lower() or ("past" in symbol.lower() and "+" in symbol)


def is_past(symbol: str) -> bool:
    return "past" in symbol.lower() and not is_total(symbol)


def usual_tokens(model: Model) -> int:
    speaks = any(re.search("wav|audio", each.name.lower()) for each in model.proto.graph.output)
    return _SPOKEN_TOKENS if speaks else SEQUENCE_LENGTH


def usual_length(symbol: str, axis: int, rank: int, is_float: bool, tokens: int) -> int:
    """For a dimension that nothing has settled. `symbol` is empty if it has no name."""
    for pattern, length in _BY_NAME.items():
        if re.search(pattern, symbol.lower()):
            return length
    if is_past(symbol):
        return 0
    if re.search("seq|len|token|time|frame", symbol.lower()):
        return SEQUENCE_LENGTH if is_float else tokens
    if is_float and rank == len(_IMAGE):
        return _IMAGE[axis]
    return 1 if axis == 0 and rank > 1 else SEQUENCE_LENGTH


def head_size(model: Model, cache: str) -> int | None:
    """Of the fused attention that reads the input `cache`, if the graph shows it."""
    for _, node in all_nodes(model.proto.graph):
        if cache in node.input and (heads := integer_of(node, "num_heads") or integer_of(node, "q_num_heads")):
            # Without a key of its own, the node takes the keys and values in the query's tensor.
            if not node.input[1]:
                heads += 2 * integer_of(node, "kv_num_heads", heads)
            return next((width // heads for width in _widths(model, node.input[0]) if width), None)
    return None


def _widths(model: Model, name: str) -> Iterator[int]:
    """Clues to the last length of a value, from its declaration and from the nodes that make it. 0 is no clue."""
    graphs = [graph for _, graph in all_graphs(model.proto.graph)]
    declared = {value.name: value.type.tensor_type.shape.dim for graph in graphs for value in graph.value_info}
    weights = {tensor.name: tensor.dims for graph in graphs for tensor in graph.initializer}
    writers: dict[str, onnx.NodeProto] = {out: node for graph in graphs for node in graph.node for out in node.output}
    while True:
        yield declared[name][-1].dim_value if declared.get(name) else 0
        if (node := writers.pop(name, None)) is None or not node.input:
            return
        yield integer_of(node, "N")
        if node.op_type in ("MatMul", "Add") and weights.get(node.input[1]):
            yield weights[node.input[1]][-1]
        name = node.input[0]

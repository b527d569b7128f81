"""Chooses the lengths that a model leaves open, by what exporters call them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import onnx

from opverify.service.model.graphs import all_graphs, all_nodes, integer_of
from opverify.service.model.stored import Model

SEQUENCE_LENGTH = 8
_SPOKEN_TOKENS = 3
"""A model that speaks turns each token into thousands of samples."""
_FEWEST_SAMPLES = 4000
_IMAGE_RANK = 4


@dataclass(frozen=True)
class Guess:
    """At the lengths that a model may leave open although only some of them work."""

    side: int = 224
    """Of an image."""
    frames: int = SEQUENCE_LENGTH
    """Of a signal or a spectrogram."""


USUAL = Guess()
OTHER_SIDES = [Guess(side=side) for side in (256, 384, 336, 512)]
"""A vision transformer has a position for each patch of the size that it was trained on."""
OTHER_FRAMES = [Guess(frames=frames) for frames in (3000, 16000)]
"""Whisper takes exactly 3,000 frames, and the strides of a model of raw audio use up thousands of samples."""


def is_total(symbol: str) -> bool:
    """Whether it counts the cached tokens and the new ones together, as "past_sequence_length + 1" does."""
    return "total" in symbol.lower() or ("past" in symbol.lower() and "+" in symbol)


def is_past(symbol: str) -> bool:
    return "past" in symbol.lower() and not is_total(symbol)


def usual_tokens(model: Model) -> int:
    speaks = any(re.search("wav|audio", each.name.lower()) for each in model.proto.graph.output)
    return _SPOKEN_TOKENS if speaks else SEQUENCE_LENGTH


def usual_length(symbol: str, axis: int, rank: int, is_float: bool, tokens: int, guess: Guess) -> int:
    """For a dimension that nothing has settled. `symbol` is empty if it has no name."""
    by_name = {
        "batch|^n$|^b$|beam": 1,
        "channel|^c$": 3,
        "height|width|^h$|^w$": guess.side,
        "sample": max(_FEWEST_SAMPLES, guess.frames),
        "feature|mel": 80,
        "head_(size|dim)|cache_dim": 64,
    }
    for pattern, length in by_name.items():
        if re.search(pattern, symbol.lower()):
            return length
    if is_past(symbol):
        return 0
    if re.search("seq|len|token|time|frame", symbol.lower()):
        return guess.frames if is_float else tokens
    if is_float and rank == _IMAGE_RANK:
        return (1, 3, guess.side, guess.side)[axis]
    if axis == 0 and rank > 1:
        return 1
    return guess.frames if is_float and axis == rank - 1 else SEQUENCE_LENGTH


def lengths_of_weights(model: Model, name: str, rank: int) -> dict[int, int]:
    """By axis, the lengths that the input `name` needs for the weights of a node that reads it."""
    graph = model.proto.graph
    weights = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    copies, lengths = {name}, {}
    for node in (node for node in graph.node if node.input and node.input[0] in copies):
        dims = weights.get(node.input[1], []) if len(node.input) > 1 else []
        if node.op_type in ("Cast", "Identity"):
            copies.add(node.output[0])
        elif node.op_type == "Conv" and len(dims) > 1:
            lengths[1] = dims[1] * integer_of(node, "group", 1)
        elif node.op_type == "MatMul" and len(dims) > 1:
            lengths[rank - 1] = dims[-2]
        elif node.op_type == "Gemm" and len(dims) > 1 and not integer_of(node, "transA"):
            lengths[rank - 1] = dims[bool(integer_of(node, "transB"))]
    return lengths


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

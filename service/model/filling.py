"""Makes up an input's values, by what its name and its use in the graph say that it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opverify.service.model.graphs import all_graphs, integer_of
from opverify.service.model.stored import Model
from opverify.types.dtypes import Array, is_float

_BYTE_VALUES = 256
_SMALLEST_VOCABULARY = 100
_SAMPLE_RATE = 16000
_MOST_SETTINGS = 8
"""An input with more elements than this is data, whatever its name."""
_KEEPS_VALUES = ("Reshape", "Cast", "Squeeze", "Unsqueeze", "Flatten", "Identity")


@dataclass(frozen=True)
class Tokens:
    """How far a sequence has come."""

    past: int
    new: int

    @property
    def total(self) -> int:
        return self.past + self.new


def counted(name: str, dtype: np.dtype[np.generic], shape: list[int], tokens: Tokens) -> Array | None:
    """The input's values if they follow from the number of tokens, as positions do."""
    name = name.lower()
    if "use_cache" in name:
        return np.full(shape, tokens.past > 0, dtype)
    if dtype.kind not in "iu":
        return None
    if "position" in name:
        return np.broadcast_to(tokens.past + np.arange(shape[-1]) if shape else tokens.past, shape).astype(dtype)
    if "seqlens_k" in name:
        return np.full(shape, tokens.total - 1, dtype)
    if re.search("length|_lens?$|seqlen", name):
        return np.full(shape, tokens.past if "past" in name else tokens.total, dtype)
    return None


def drawn(model: Model, name: str, dtype: np.dtype[np.generic], shape: list[int], random: np.random.Generator) -> Array:
    is_setting = np.prod(shape) <= _MOST_SETTINGS and re.search("speed|scale|temperature|rate|penalty", name.lower())
    if dtype.kind in "iu" and re.fullmatch("sr|sampl(e|ing)_rate", name.lower()):
        return np.full(shape, _SAMPLE_RATE, dtype)
    if "mask" in name.lower() or is_setting:
        return np.ones(shape, dtype)
    if is_float(dtype.name):
        # A speaker's embedding has a length of about 1. Far from that, a speech model's values explode.
        is_embedding = shape and re.search("style|speaker|spk|voice|xvector|ref_s", name.lower())
        spread = max(shape[-1], 1) ** -0.5 if is_embedding else 1
        return np.asarray(random.normal(0, spread, shape)).astype(dtype)
    # Token ids may be as large as the table that they look up. Other integers are pixels, or a harmless 0 or 1.
    end = _BYTE_VALUES if dtype.name == "uint8" else 2
    if re.search("input_ids|tokens", name.lower()):
        end = _SMALLEST_VOCABULARY
    return np.asarray(random.integers(0, max(min(_table_lengths(model, name), default=end), 1), shape)).astype(dtype)


def _table_lengths(model: Model, indices: str) -> Iterator[int]:
    """For each node that looks `indices` up in a constant, a length that they may safely stay below."""
    graphs = [graph for _, graph in all_graphs(model.proto.graph)]
    shapes = {tensor.name: list(tensor.dims) for graph in graphs for tensor in graph.initializer}
    copies = {indices}
    for node in (node for graph in graphs for node in graph.node if node.input):
        if node.op_type in _KEEPS_VALUES and node.input[0] in copies:
            copies.add(node.output[0])
        elif node.op_type == "Gather" and node.input[1] in copies and shapes.get(node.input[0]):
            yield shapes[node.input[0]][integer_of(node, "axis")]
        elif node.op_type == "GatherBlockQuantized" and node.input[1] in copies and shapes.get(node.input[2]):
            yield shapes[node.input[2]][integer_of(node, "gather_axis")]
        elif node.op_type == "EmbedLayerNormalization":
            # The word ids and the segment ids, each with the position of its table.
            for ids, table in ((0, 2), (1, 4)):
                if node.input[ids] in copies and shapes.get(node.input[table]):
                    yield shapes[node.input[table]][0]

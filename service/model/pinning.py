"""Replaces random operators with look-ups in a table of numbers, so that every run of a model sees the same."""

import zlib
from functools import cache

import numpy as np
import onnx
from onnx import helper

from opverify.service.model.fragment import Fragment
from opverify.service.model.graphs import all_graphs, all_nodes, integer_of, op_of, replace_nodes
from opverify.service.model.stored import Model
from opverify.types.dtypes import Array

_RANDOM = ("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial")
_TABLE_LENGTH = 65521
"""A prime, so that the rows of a tensor do not repeat one another."""
_RANGE_SINCE, _CAST_LIKE_SINCE = 11, 15


def pinned(model: Model, seed: int) -> Model:
    """A model without random operators, or `model` itself if it has none."""
    random_nodes = {key: node for key, node in all_nodes(model.proto.graph) if op_of(node) in _RANDOM}
    if not random_nodes:
        return model
    replacements = {}
    for key, node in random_nodes.items():
        pin = _Pin(model, node, np.random.default_rng([seed, zlib.crc32(key.encode())]))
        if pin.write():
            replacements[key] = pin.nodes
    changed = model.copy()
    replace_nodes(changed.proto.graph, replacements)
    return changed


class _Pin(Fragment):
    def __init__(self, model: Model, node: onnx.NodeProto, random: np.random.Generator) -> None:
        super().__init__(node, "pinned")
        self._model, self._node, self._random = model, node, random
        self._attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        self._opset = model.opsets.get("ai.onnx", 1)

    def write(self) -> bool:
        """False if the model's opset is too old for a look-up."""
        node, op = self._node, self._node.op_type
        if not node.input:
            shape = self._attributes["shape"]
            self._model.limits.check("max_elements", int(np.prod(shape, dtype=object)), op, "elements")
            return self._finish(self.constant(self._draw(shape), np.float32), onnx.TensorProto.FLOAT)
        if self._opset < _RANGE_SINCE:
            return False
        (x,) = node.input
        if op == "Multinomial":
            # The largest of the log-probabilities plus Gumbel noise is a sample.
            samples = self.constant([1, integer_of(node, "sample_size", 1), 1])
            rows = self.add("Expand", self.add("Reshape", self.cast(x, np.float32), self.constant([0, 1, -1])), samples)
            chosen = self.add("ArgMax", self.add("Add", rows, self._noise_like(rows)), axis=2, keepdims=0)
            return self._finish(chosen, onnx.TensorProto.INT32)
        noise = self._noise_like(x)
        return self._finish(self.add("Less", noise, self.cast(x, np.float32)) if op == "Bernoulli" else noise, None)

    def _draw(self, shape: list[int]) -> Array:
        given, op = self._attributes, self._node.op_type
        if op == "Multinomial":
            return self._random.gumbel(size=shape)
        if op.startswith("RandomNormal"):
            return self._random.normal(given.get("mean", 0), abs(given.get("scale", 1)), shape)
        return self._random.uniform(given.get("low", 0), given.get("high", 1), shape)

    def _noise_like(self, x: str) -> str:
        counting = self.add("Range", self.constant(0), self.add("Size", x), self.constant(1))
        places = self.add("Mod", counting, self.constant(_TABLE_LENGTH))
        flat = self.add("Gather", self.constant(self._draw([_TABLE_LENGTH]), np.float32), places)
        return self.add("Reshape", flat, self.add("Shape", x))

    def _finish(self, drawn: str, default_type: int | None) -> bool:
        """Casts to the node's `dtype`, else to `default_type`, else to the type of its input."""
        kind, (output,) = self._attributes.get("dtype", default_type), self._node.output
        if kind is None and self._opset >= _CAST_LIKE_SINCE:
            self.add("CastLike", drawn, self._node.input[0], output=output)
            return True
        if kind := kind or _inferred_types(self._model).get(self._node.input[0]):
            self.add("Cast", drawn, output=output, to=kind)
        return bool(kind)


@cache
def _inferred_types(model: Model) -> dict[str, int]:
    graphs = [graph for _, graph in all_graphs(onnx.shape_inference.infer_shapes(model.proto).graph)]
    values = [value for graph in graphs for value in [*graph.input, *graph.value_info, *graph.output]]
    return {value.name: value.type.tensor_type.elem_type for value in values}

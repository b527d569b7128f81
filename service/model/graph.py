"""Walks a model's nodes in order, holding each value only as long as a later node needs it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from opverify.errors import InvalidCase, NotCovered, quote
from opverify.formats.onnx_folder import load_model
from opverify.formats.onnx_model import node_fields
from opverify.types.base import naming_the_field
from opverify.types.case import Case


def open_model(file: Path) -> onnx.ModelProto:
    model = load_model(file)
    if not model.graph.node:
        raise InvalidCase(str(file), "the model has no nodes")
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def names_read(node: onnx.NodeProto) -> set[str]:
    """The names that a node uses, those inside its subgraphs included."""
    names = set(node.input)
    for attribute in node.attribute:
        for subgraph in [attribute.g, *attribute.graphs]:
            names.update(value.name for value in subgraph.output)
            for inner_node in subgraph.node:
                names |= names_read(inner_node)
    return names - {""}


class Walk:
    """Iterate over it, and `keep` each node's outputs before taking the next."""

    def __init__(self, model: onnx.ModelProto, inputs: dict[str, Any]) -> None:
        self.model = model
        self.values = dict(inputs)
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._last_use = {name: position for position, node in enumerate(model.graph.node) for name in names_read(node)}
        self._last_use |= {value.name: len(model.graph.node) for value in model.graph.output}

    def __iter__(self) -> Iterator[tuple[int, onnx.NodeProto]]:
        for position, node in enumerate(self.model.graph.node):
            for name in names_read(node) & (self._constants.keys() - self.values.keys()):
                self.values[name] = numpy_helper.to_array(self._constants[name])
            yield position, node
            for name in names_read(node) | set(node.output):
                if self._last_use.get(name, position) == position:
                    self.values.pop(name, None)

    def case(self, node: onnx.NodeProto) -> Case:
        """Raises NotCovered if the node cannot be written as a case."""
        if missing := [name for name in node.input if name and name not in self.values]:
            raise NotCovered("", f"its input {quote(missing[0])} could not be computed")
        if any(isinstance(self.values.get(name), list | dict) for name in node.input):
            raise NotCovered("", "sequences and maps are not covered")
        with naming_the_field():
            return Case.model_validate(node_fields(self.model, node, self.values))

    def one_node_model(self, node: onnx.NodeProto) -> tuple[bytes, dict[str, Any]]:
        """A model of this one node, whatever it is, and its feeds."""
        feeds = {name: self.values[name] for name in sorted(names_read(node)) if name in self.values}

        def declare(name: str, value: Any) -> onnx.ValueInfoProto:
            if isinstance(value, list):
                kind = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
                return helper.make_tensor_sequence_value_info(name, kind, None)
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)

        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], "node", [declare(*feed) for feed in feeds.items()], outputs)
        model = helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version)
        return model.SerializeToString(), feeds

    def keep(self, node: onnx.NodeProto, outputs: Sequence[Any]) -> None:
        self.values |= {name: output for name, output in zip(node.output, outputs, strict=False) if name}

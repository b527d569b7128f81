"""One run of one node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import helper, numpy_helper

from opverify.errors import NotCovered, quote
from opverify.formats.onnx_model import node_fields
from opverify.service.model.graphs import first_output, op_of
from opverify.service.model.stored import Model
from opverify.service.model.values import UNKNOWN, Value, is_tensor, rounded
from opverify.types.base import naming_the_field
from opverify.types.case import Case

VisitId = tuple[str, str]
"""A node's key, and the turn on which it ran."""
_LAYER_NORMALIZATION_SINCE = 17


@dataclass
class Visit:
    model: Model
    node: onnx.NodeProto
    key: str
    """Names the node within the model, whatever graph it is in."""
    turn: str
    """Which pass and which turns of loops this is, such as "step, turn 3". Empty for the first pass outside loops."""
    inputs: list[Value]
    """None for an omitted one."""
    constants: list[int]
    """The positions of the inputs that are the model's own constants."""
    sources: set[VisitId]
    """The visits whose outputs the inputs were made of."""

    @property
    def id(self) -> VisitId:
        return self.key, self.turn

    @property
    def path(self) -> str:
        """Of the graph that the node is in."""
        return self.key.removesuffix(first_output(self.node))

    @property
    def op(self) -> str:
        return op_of(self.node)

    @property
    def opset(self) -> int | None:
        declared = self.model.opsets.get(self.node.domain or "ai.onnx")
        # ONNX Runtime had this operator before ONNX did, and its optimiser writes it into older models.
        return max(declared or 0, _LAYER_NORMALIZATION_SINCE) if self.op == "LayerNormalization" else declared

    @property
    def name(self) -> str:
        name = self.node.name or first_output(self.node)
        return f"{name} ({self.turn})" if self.turn else name

    @property
    def form(self) -> tuple[object, ...]:
        """All that the node says but its names and its inputs' values."""
        attributes = (each.SerializeToString() for each in self.node.attribute)
        return self.op, tuple(attributes), tuple(map(bool, self.node.output)), tuple(self.constants)

    @property
    def output_names(self) -> list[str]:
        return [name for name in self.node.output if name]

    def case(self, inputs: Sequence[Value] | None = None) -> Case:
        """With the node's own inputs unless others are given. Raises NotCovered if it cannot be written as a case."""
        arrays = dict(zip(self.node.input, rounded(self.inputs) if inputs is None else inputs, strict=True))
        for name in filter(None, arrays):
            if arrays[name] is UNKNOWN:
                raise NotCovered("", f"its input {quote(name)} could not be computed")
            if not is_tensor(arrays[name]):
                raise NotCovered("", "it takes a sequence, a map or an empty optional")
        with naming_the_field():
            fields = node_fields(self.node, self.opset, arrays)
            return Case.model_validate(fields | {"name": self.name, "constants": self.constants})

    def own_model(self, nodes: Sequence[onnx.NodeProto] = ()) -> tuple[bytes, dict[str, Any]]:
        """A model of this one node, whatever it is, or of `nodes` that do the same; and its feeds."""
        values = {name: rounded(value) for name, value in zip(self.node.input, self.inputs, strict=True) if name}
        constants = {self.node.input[position] for position in self.constants}
        feeds = {name: value for name, value in values.items() if name not in constants}
        graph = helper.make_graph(
            nodes or [self.node],
            "node",
            [declared(name, value) for name, value in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in self.output_names],
            [numpy_helper.from_array(values[name], name) for name in constants],
        )
        return self.model.with_graph(graph).SerializeToString(), feeds


Compute = Callable[[Visit], list[Value]]
"""Gives one value for each of the visit's `output_names`."""


def declared(name: str, value: Value) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
        return helper.make_tensor_sequence_value_info(name, kind, None)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)

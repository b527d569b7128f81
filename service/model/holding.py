"""Cuts a graph at some of its values: each becomes an output, and the nodes that read it get an input in its place."""

from collections.abc import Mapping

import onnx
from onnx import helper

from opverify.service.model.graphs import all_nodes
from opverify.service.model.stored import Model
from opverify.types.dtypes import NUMPY_DTYPES

_HELD = "opverify/held/"
Cuts = Mapping[str, str]
"""The dtype of each value, by its name. They are results of nodes outside any branch or loop."""


def held(name: str) -> str:
    """The name of the input that stands in for a value."""
    return _HELD + name


def is_held(name: str) -> bool:
    return name.startswith(_HELD)


def showing(model: Model, cuts: Cuts) -> Model:
    """A copy that has those values as further outputs."""
    changed = model.copy()
    outputs = changed.proto.graph.output
    known = {each.name for each in outputs}
    outputs.extend(_declared(name, dtype) for name, dtype in cuts.items() if name not in known)
    return changed


def holding(model: Model, cuts: Cuts) -> Model:
    changed = showing(model, cuts)
    changed.proto.graph.input.extend(_declared(held(name), dtype) for name, dtype in cuts.items())
    for _, node in all_nodes(changed.proto.graph):
        node.input[:] = [held(name) if name in cuts else name for name in node.input]
    return changed


def _declared(name: str, dtype: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(NUMPY_DTYPES[dtype]), None)

"""Makes nodes compute in a wider dtype, with casts around each stretch of them."""

from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from opverify.service.model.graphs import all_graphs, first_output, integer_of, names_read, replace_nodes
from opverify.service.model.nodes import FLOAT32_ACCURACY
from opverify.service.model.reference import NodeTypes
from opverify.service.model.stored import Model
from opverify.types.dtypes import NUMPY_DTYPES

TO_FLOAT32 = {"float16": "float32", "bfloat16": "float32"}
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")


def in_float32(model: Model, keys: Collection[str], types: Mapping[str, NodeTypes]) -> Model:
    """A copy in which the nodes of those keys have no 16-bit floats. Between two of them values stay wide."""
    changed = model.copy()
    replacements: dict[str, list[onnx.NodeProto]] = {}
    for path, graph in all_graphs(changed.proto.graph):
        widened: set[str] = set()
        staying = [node for node in graph.node if path + first_output(node) not in keys]
        read_narrow = {value.name for value in graph.output}.union(*map(names_read, staying))
        for node in graph.node:
            if (key := path + first_output(node)) in keys:
                replacements[key] = retyped(without_narrowing(node), types[key], TO_FLOAT32, path, widened, read_narrow)
    replace_nodes(changed.proto.graph, replacements)
    return changed


def without_narrowing(node: onnx.NodeProto) -> onnx.NodeProto:
    """The node itself, or a copy whose `accuracy_level` no longer lets a runtime round its input."""
    if integer_of(node, "accuracy_level") <= FLOAT32_ACCURACY:
        return node
    changed = onnx.NodeProto()
    changed.CopyFrom(node)
    next(each for each in changed.attribute if each.name == "accuracy_level").i = FLOAT32_ACCURACY
    return changed


def retyped(
    node: onnx.NodeProto,
    types: NodeTypes,
    wider: Mapping[str, str],
    path: str,
    widened: set[str],
    read_narrow: Collection[str],
) -> list[onnx.NodeProto]:
    """The node in the `wider` dtypes, between its casts.

    `widened` holds the names that have a wide copy already, and gets the new ones. Only outputs in `read_narrow` are
    cast back.
    """

    def wide_name(name: str, dtype: str) -> str:
        return f"{path}{name}/{wider[dtype]}"

    changed, before, after = onnx.NodeProto(), [], []
    changed.CopyFrom(node)
    for position, (name, dtype) in enumerate(zip(node.input, types.inputs, strict=True)):
        if dtype and dtype in wider:
            changed.input[position] = wide_name(name, dtype)
            if name not in widened:
                before.append(_cast(name, wide_name(name, dtype), wider[dtype]))
                widened.add(name)
    for position, (name, dtype) in enumerate(zip(node.output, types.outputs, strict=True)):
        if dtype and dtype in wider:
            changed.output[position] = wide_name(name, dtype)
            widened.add(name)
            if name in read_narrow:
                after.append(_cast(wide_name(name, dtype), name, dtype))
    codes = {_code(narrow): _code(wide) for narrow, wide in wider.items()}
    for attribute in changed.attribute:
        if attribute.name in _TYPE_ATTRIBUTES:
            attribute.i = codes.get(attribute.i, attribute.i)
        elif attribute.HasField("t") and attribute.t.data_type in codes:
            value = numpy_helper.to_array(attribute.t)
            attribute.t.CopyFrom(numpy_helper.from_array(value.astype(wider[value.dtype.name])))
    return [*before, changed, *after]


def _code(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(NUMPY_DTYPES[dtype])))


def _cast(source: str, target: str, dtype: str) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [target], f"{target}/cast", to=_code(dtype))

"""Between a Case and the ONNX node or one-node model that says the same."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import helper, numpy_helper

from opverify.errors import InvalidCase, quote
from opverify.formats.entry import attributes_by_name
from opverify.spec.attributes import plain_attribute
from opverify.spec.outputs import output_fields, output_positions
from opverify.spec.schemas import find_schema
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array
from opverify.types.tensor import Tensor, TensorType

_OLDEST_COMMON_OPSET = 7
"""Few runtimes load a model of an older one."""
_OPSET_BESIDE_OTHER_DOMAINS = 21
"""For the ONNX nodes that a runtime puts in, such as casts. It is the first with 4-bit integers."""
_REMARKS = ("doc_string", "metadata_props", "producer_name", "producer_version")


def require_text_names(message: Message) -> None:
    """Protobuf lets a name that is not UTF-8 through, as bytes. Remarks, which nothing here reads, may be anything."""
    for field, held in message.ListFields():
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE) or field.name in _REMARKS:
            continue
        for value in [held] if isinstance(held, str | bytes | Message) else held:
            if isinstance(value, bytes):
                raise DecodeError(f"the {field.name} {quote(value)} is not UTF-8")
            if isinstance(value, Message):
                require_text_names(value)


def opsets_of(model: onnx.ModelProto) -> dict[str, int]:
    """By domain, with "ai.onnx" for the default one."""
    return {each.domain or "ai.onnx": each.version for each in model.opset_import}


def node_fields(node: onnx.NodeProto, opset: int | None, arrays: Mapping[str, Array]) -> dict[str, Any]:
    """The fields of the Case that runs `node` on the named `arrays`."""
    if missing := [name for name in node.input if name and name not in arrays]:
        raise InvalidCase("inputs", f"there is no data for {quote(missing[0])}")
    op = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    return {
        "op": op,
        "opset": opset,
        "attributes": attributes_by_name((each.name, plain_attribute(each)) for each in node.attribute),
        "inputs": [arrays[name] if name else None for name in node.input],
        **output_fields(find_schema(op, opset), [bool(name) for name in node.output]),
    }


def fed_inputs(case: Case) -> dict[str, Tensor]:
    """What the model of `to_model` has to be given, by name."""
    given = ((position, tensor) for position, tensor in enumerate(case.inputs) if position not in case.constants)
    return {f"input{position}": tensor for position, tensor in given if tensor is not None}


def to_model(case: Case, attributes: Mapping[str, Any], outputs: Sequence[TensorType]) -> onnx.ModelProto:
    """`attributes` are the case's in their resolved types. Tensors are named input0, output0 and so on."""
    schema = find_schema(case.op, case.opset)
    inputs = {f"input{position}": tensor for position, tensor in enumerate(case.inputs) if tensor is not None}
    results = {f"output{position}": described for position, described in enumerate(outputs)}
    names = [f"input{position}" if tensor is not None else "" for position, tensor in enumerate(case.inputs)]
    placed = dict(zip(output_positions(schema, case.output_names, len(outputs)), results, strict=True))
    result_names = [placed.get(position, "") for position in range(max(placed) + 1)]
    node = helper.make_node(schema.name, names, result_names, domain=schema.domain or None)
    for name in case.attributes:
        if (value := attributes[name]) is not None:
            value = numpy_helper.from_array(value.numpy()) if isinstance(value, Tensor) else value
            kind: Any = schema.attributes[name].type
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind.value))

    def declare(tensors: Mapping[str, TensorType]) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(NUMPY_DTYPES[each.dtype]), each.shape)
            for name, each in tensors.items()
        ]

    # A runtime may repack weights, and then run another kernel than it does on inputs.
    fed = fed_inputs(case)
    weights = [numpy_helper.from_array(tensor.numpy(), name) for name, tensor in inputs.items() if name not in fed]
    graph = helper.make_graph([node], schema.name, declare(fed), declare(results), weights)
    # The oldest opset with this definition is the one that most runtimes know.
    opset = helper.make_opsetid(schema.domain, schema.since_version)
    if (
        not schema.domain
        and opset.version < _OLDEST_COMMON_OPSET
        and find_schema(case.op, _OLDEST_COMMON_OPSET) is schema
    ):
        opset.version = _OLDEST_COMMON_OPSET
    opsets = [opset, helper.make_opsetid("", _OPSET_BESIDE_OTHER_DOMAINS)] if schema.domain else [opset]
    ir_version = helper.find_min_ir_version_for(
        [*opsets, helper.make_opsetid("", _OLDEST_COMMON_OPSET)], ignore_unknown=True
    )
    if weights:
        # Before this version, every initializer had to be an input too.
        ir_version = max(ir_version, onnx.IR_VERSION_2019_1_22)
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version, producer_name="opverify")

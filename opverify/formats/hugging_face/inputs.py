"""Gathers a node's inputs, which a case spreads over `inputs`, `attrs` and `args`."""

import math
from collections.abc import Mapping
from typing import Any

from opverify.errors import InvalidCase, quote
from opverify.formats.hugging_face.documents import Binding, FileCase
from opverify.formats.hugging_face.names import positions, spelling
from opverify.formats.hugging_face.tensors import TensorFields, listed, onnx_dtype, with_data
from opverify.spec.schemas import Schema, allowed_dtypes

Inputs = list[TensorFields | None]


def inputs_and_attributes(
    case: FileCase, schema: Schema, bindings: Mapping[str, Binding], arrays: Mapping[str, Any]
) -> tuple[Inputs, dict[str, Any]]:
    """The inputs are in ONNX order, with None for each that is not given."""
    attributes, plain = _sort_plain_values(case, schema)
    tensors = {key: tensor for key, tensor in case.inputs.items() if tensor is not None}
    placed = positions(schema, "input", tensors, bindings, taken=plain)
    inputs: Inputs = [None] * max(len(schema.inputs), len(placed))
    for key, position in placed.items():
        formal = schema.inputs[min(position, len(schema.inputs) - 1)]
        dtype = onnx_dtype(schema, formal, tensors[key].dtype)
        inputs[position] = with_data(tensors[key], arrays, seed=position + 1) | {"dtype": dtype}
    for position, values in plain.items():
        if inputs[position] is not None:
            raise InvalidCase("inputs", f"{schema.inputs[position].name!r} is given a second time, in attrs or args")
        inputs[position] = listed(_dtype_of_plain_input(schema, position, inputs), values)
    return inputs, attributes


def _sort_plain_values(case: FileCase, schema: Schema) -> tuple[dict[str, Any], dict[int, Any]]:
    """Parts `attrs` and `args` into attributes by name, and the values of inputs by position."""
    attribute_names = {spelling(name): name for name in schema.attributes}
    input_positions = {spelling(formal.name): position for position, formal in enumerate(schema.inputs)}
    attributes: dict[str, Any] = {}
    plain: dict[int, Any] = {}
    for name, value in case.attrs.items():
        if name not in schema.attributes and (position := input_positions.pop(spelling(name), None)) is not None:
            plain[position] = value
        else:
            attributes[name] = value
    for key, value in case.args.items():
        # A capital, as in Gemm's M, names a length. It is not the input or attribute of that letter.
        name = "" if key[:1].isupper() else spelling(key)
        if name in input_positions:
            plain[input_positions.pop(name)] = value
        elif name in attribute_names:
            if attributes.setdefault(attribute_names[name], value) != value:
                raise InvalidCase("args", f"{quote(key)} has another value in attrs")
        elif not _repeats_a_shape(value, case):
            cause = f"is neither an input or attribute of {schema.name} nor a length of the case's tensors"
            raise InvalidCase("args", f"{quote(key)} {cause}, so its meaning is unknown")
    return attributes, plain


def _repeats_a_shape(value: Any, case: FileCase) -> bool:
    """Whether `value` is the length of an axis, or of some adjacent axes together."""
    shapes = [tensor.shape for tensor in [*case.inputs.values(), *case.outputs.values()] if tensor is not None]
    runs = (shape[start:end] for shape in shapes for end in range(len(shape) + 1) for start in range(end))
    return any(math.prod(run) == value for run in runs)


def _dtype_of_plain_input(schema: Schema, position: int, inputs: Inputs) -> str:
    """That of another input which must have the same, or else the usual one."""
    type_name = schema.inputs[position].type_str
    for formal, tensor in zip(schema.inputs, inputs, strict=False):
        if tensor is not None and formal.type_str == type_name:
            return str(tensor["dtype"])
    allowed = allowed_dtypes(schema, type_name)
    return next((dtype for dtype in ("float32", "int64", "int32", "bool") if dtype in allowed), "float32")

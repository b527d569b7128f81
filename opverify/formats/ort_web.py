"""ONNX Runtime Web's operator tests (.jsonc)."""

import json
import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from pydantic import Field, RootModel

from opverify.errors import InvalidCase, Unsupported
from opverify.formats.entry import Entry, attributes_by_name, index_dtype, read_entry, with_whole_numbers
from opverify.spec.attributes import plain_attribute
from opverify.spec.outputs import output_fields
from opverify.spec.schemas import find_schema
from opverify.types.base import Strict, naming_the_field
from opverify.types.case import Case
from opverify.types.dtypes import to_numbers
from opverify.types.tensor import Tensor

# The expected values come from ONNX Runtime, and so follow it where it departs from the spec.
_RUNTIME_READINGS = {"Resize": ["unit_scale_skips_axis"]}
_OUR_NAME = re.compile(r"\w+ \(opverify((?:, \w+)*)\)")
"""Of a group that opverify wrote, whose expected values follow the spec and the readings listed."""
_ATTRIBUTE_TYPES = ("int", "ints", "float", "floats", "string", "strings")
_TENSOR_TYPES = (
    "float16", "float32", "float64", "bool",
    "int4", "int8", "int16", "int32", "int64",
    "uint4", "uint8", "uint16", "uint32", "uint64",
)  # fmt: skip
_MOST_ELEMENTS = 1 << 20
_LARGEST_SAFE_INTEGER = 2**53 - 1
"""Of JavaScript's numbers."""


class _Tensor(Strict):
    data: list[Any] | None
    dims: list[int] = Field(default_factory=list)
    type: str
    name: str | None = None


class _Case(Strict):
    name: str = ""
    inputs: list[_Tensor]
    outputs: list[_Tensor]


class _Attribute(Strict):
    name: str
    data: Any
    type: str | None = None


class _Opset(Strict):
    domain: str = ""
    version: int | None = None


class _Group(Strict):
    name: str = ""
    operator: str
    opset: _Opset = Field(default_factory=_Opset)
    attributes: list[_Attribute] = Field(default_factory=list)
    cases: list[dict[str, Any]]
    # These steer that project's runner and do not change the right answer.
    inputShapeDefinitions: Any = None
    platformCondition: Any = None
    # In files that earlier releases of opverify wrote.
    readings: list[str] | None = None


class _File(RootModel[list[_Group]]):
    pass


def read(document: list[Any], file: Path) -> list[Entry]:
    with naming_the_field():
        groups = _File.model_validate(document).root
    entries = []
    for group in groups:
        op = f"{group.opset.domain}.{group.operator}" if group.opset.domain else group.operator
        for position, case in enumerate(group.cases):
            name = f"{group.name or op}: {case.get('name', position)}"
            entries.append(read_entry(file, name, op, partial(_convert, case, op, group)))
    return entries


def _convert(raw: dict[str, Any], op: str, group: _Group) -> dict[str, Any]:
    # Another domain's cases follow other rules, so say that before finding fault with their data.
    schema = find_schema(op, group.opset.version)
    case = _Case.model_validate(raw)
    for position, tensor in enumerate(case.inputs):
        tensor.type = index_dtype(schema, position, tensor.type)
    expected = [_tensor(output) for output in case.outputs if output.data is not None]
    is_present = [output.data is not None for output in case.outputs]
    if not expected:
        raise InvalidCase("outputs", "the case has no expected output")
    return {
        "op": op,
        "opset": group.opset.version,
        "attributes": attributes_by_name((attribute.name, attribute.data) for attribute in group.attributes),
        "inputs": [_tensor(each) for each in case.inputs],
        **(output_fields(schema, is_present) if schema.max_output > 1 else {}),
        "expected": expected,
        "expected_tolerance": {"atol": 1e-3, "rtol": 1e-5},
        "readings": _readings(op, group),
    }


def _readings(op: str, group: _Group) -> list[str] | None:
    if ours := _OUR_NAME.fullmatch(group.name):
        return ours[1].split(", ")[1:]
    return _RUNTIME_READINGS.get(op) if group.readings is None else group.readings


def _tensor(tensor: _Tensor) -> dict[str, Any] | None:
    if tensor.data is None:
        return None
    # With neither dims nor data it is an empty vector, and not a scalar.
    shape = tensor.dims if tensor.dims or tensor.data else [0]
    values = with_whole_numbers(tensor.data)
    if tensor.type == "uint8":
        # The runner fills a Uint8Array, and its tests of packed weights count on past 255.
        values = [each % 256 if type(each) is int else each for each in values]
    return {"dtype": tensor.type, "shape": shape, "values": values}


def write(case: Case, model: onnx.ModelProto, expected: Sequence[Tensor]) -> str:
    """The text of a file with this one case. `model` is the case as `to_model` gives it.

    Raises Unsupported for a case that the format cannot hold.
    """
    if sum(each.size for each in [*case.inputs, *expected] if each is not None) > _MOST_ELEMENTS:
        raise Unsupported("the case is too large")
    (node,) = model.graph.node
    results = iter(expected)
    outputs = [next(results) if name else None for name in node.output]
    # The format allows no field of ours, so the name says whose expected values these are.
    name = f"{node.op_type} (opverify{''.join(f', {reading}' for reading in case.readings or [])})"
    group = {
        "name": name,
        "operator": node.op_type,
        "opset": {"domain": node.domain, "version": model.opset_import[0].version},
        "attributes": [_written_attribute(each) for each in node.attribute],
        "cases": [
            {
                "name": case.name or node.op_type,
                "inputs": [_written_tensor(each) for each in case.inputs],
                "outputs": [_written_tensor(each) for each in outputs],
            }
        ],
    }
    return json.dumps([group]) + "\n"


def _written_attribute(attribute: onnx.AttributeProto) -> dict[str, Any]:
    kind = onnx.AttributeProto.AttributeType.Name(attribute.type).lower()
    if kind not in _ATTRIBUTE_TYPES:
        raise Unsupported(f"the format has no {kind} attributes")
    data = plain_attribute(attribute)
    items = data if isinstance(data, list) else [data]
    if any(_loses_digits(item) or (isinstance(item, float) and not math.isfinite(item)) for item in items):
        raise Unsupported(f"the format cannot hold the value of the attribute {attribute.name}")
    return {"name": attribute.name, "data": data, "type": kind}


def _written_tensor(tensor: Tensor | None) -> dict[str, Any]:
    if tensor is None:
        return {"data": None, "type": "float32"}
    if tensor.dtype not in _TENSOR_TYPES:
        raise Unsupported(f"the format has no {tensor.dtype} tensors")
    # The runner passes each element of a 64-bit tensor to BigInt, which also takes text.
    data = [str(each) if _loses_digits(each) else each for each in to_numbers(tensor.numpy())]
    return {"data": data, "dims": tensor.shape, "type": tensor.dtype}


def _loses_digits(value: object) -> bool:
    return isinstance(value, int) and abs(value) > _LARGEST_SAFE_INTEGER

"""ONNX Runtime Web's operator tests (.jsonc)."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from pydantic import Field, RootModel

from opverify.errors import InvalidCase
from opverify.formats.entry import Entry, attributes_by_name, index_dtype, read_entry
from opverify.spec.attributes import plain_attribute
from opverify.spec.outputs import output_fields
from opverify.spec.schemas import find_schema
from opverify.types.base import Strict, naming_the_field
from opverify.types.case import Case
from opverify.types.dtypes import to_numbers
from opverify.types.tensor import Tensor

# The expected values come from ONNX Runtime, and so follow it where it departs from the spec.
_RUNTIME_READINGS = {"Resize": ["unit_scale_skips_axis"]}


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
    # Written by opverify, whose expected values follow the spec.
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
        **(output_fields(schema, is_present) if any(is_present[1:]) else {}),
        "expected": expected,
        "expected_tolerance": {"atol": 1e-3, "rtol": 1e-5},
        "readings": _RUNTIME_READINGS.get(op) if group.readings is None else group.readings,
    }


def _tensor(tensor: _Tensor) -> dict[str, Any] | None:
    if tensor.data is None:
        return None
    # With neither dims nor data it is an empty vector, and not a scalar.
    shape = tensor.dims if tensor.dims or tensor.data else [0]
    return {"dtype": tensor.type, "shape": shape, "values": tensor.data}


def write(case: Case, model: onnx.ModelProto, expected: Sequence[Tensor]) -> str:
    """The text of a file with this one case. `model` is the case as `to_model` gives it."""

    def tensor(given: Tensor | None) -> dict[str, Any]:
        if given is None:
            return {"data": None, "type": "float32"}
        return {"data": to_numbers(given.numpy()), "dims": given.shape, "type": given.dtype}

    (node,) = model.graph.node
    kinds = onnx.AttributeProto.AttributeType
    group = {
        "name": node.op_type,
        "operator": node.op_type,
        "opset": {"domain": "", "version": model.opset_import[0].version},
        "attributes": [
            {"name": each.name, "data": plain_attribute(each), "type": kinds.Name(each.type).lower()}
            for each in node.attribute
        ],
        "readings": case.readings or [],
        "cases": [{"name": case.name, "inputs": [*map(tensor, case.inputs)], "outputs": [*map(tensor, expected)]}],
    }
    return json.dumps([group]) + "\n"

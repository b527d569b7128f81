"""ONNX Runtime Web's operator tests (.jsonc)."""

from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, RootModel

from opverify.errors import InvalidCase
from opverify.formats.entry import Entry, index_dtype, read_entry
from opverify.model import Strict, naming_the_field
from opverify.schemas import find_schema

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
    expected = [_tensor(output) for output in case.outputs]
    while expected and expected[-1] is None:
        expected.pop()
    if not expected:
        raise InvalidCase("outputs", "the case has no expected output")
    return {
        "op": op,
        "opset": group.opset.version,
        "attributes": {attribute.name: attribute.data for attribute in group.attributes},
        "inputs": [_tensor(each) for each in case.inputs],
        "expected": expected,
        "expected_tolerance": {"atol": 1e-3, "rtol": 1e-5},
        "readings": _RUNTIME_READINGS.get(op),
    }


def _tensor(tensor: _Tensor) -> dict[str, Any] | None:
    if tensor.data is None:
        return None
    shape = tensor.dims if tensor.dims or tensor.data else [0]
    return {"dtype": tensor.type, "shape": shape, "values": tensor.data}

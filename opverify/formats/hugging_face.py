"""The test.json files of Hugging Face's WebGPU kernels. docs/formats.md says how they are read."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from opverify.errors import InvalidCase, quote, unknown
from opverify.formats.entry import Entry, index_dtype, read_entry
from opverify.formats.resemblance import holds_cases, is_spelt_like
from opverify.spec.schemas import Schema, allowed_dtypes, find_schema, plain_name, qualified_name, versions
from opverify.types.base import Strict, naming_the_field
from opverify.types.dtypes import integer_range, is_float
from opverify.types.tensor import TensorType

# Keys that these files use, and the lower-case name that ONNX may have for the same input.
_ALIASES = {"indices": "i", "input": "x", "x": "data"}
# The positions of Resize's inputs.
_ROI, _SCALES, _SIZES = 1, 2, 3


class _Tensor(TensorType):
    data: dict[str, Any] | None = None


class _Output(_Tensor):
    tolerance: float | None = None
    relTolerance: float | None = None
    allowNaN: bool = False


class _Tunables(Strict):
    WORKGROUP_SIZE: int | None = None


class _Case(Strict):
    name: str | None = None
    attrs: dict[str, Any] = Field(default_factory=dict)
    inputs: dict[str, _Tensor]
    outputs: dict[str, _Output] = Field(min_length=1)
    tolerance: float | None = None
    relTolerance: float | None = None
    provenance: dict[str, str] = Field(default_factory=dict)
    skipGpu: dict[str, str] = Field(default_factory=dict)
    tunables: _Tunables = Field(default_factory=_Tunables)


class _File(BaseModel):
    op: str | None = None
    fixtureArrays: dict[str, Any] = Field(default_factory=dict)
    cases: list[dict[str, Any]]


def read(document: dict[str, Any], file: Path, default_op: str | None) -> list[Entry]:
    # The format has no specification, so unknown keys are allowed, unless they look misspelt or hide cases.
    for key in document:
        if key not in _File.model_fields and (is_spelt_like(key, _File.model_fields) or holds_cases(document[key])):
            raise InvalidCase("", unknown("field", key, _File.model_fields))
    with naming_the_field():
        content = _File.model_validate(document)
    folders = (folder.name for folder in file.absolute().parents if plain_name(folder.name) in versions())
    op = content.op or next(folders, default_op)
    if op is None:
        raise InvalidCase("op", "neither the file nor a folder above it names the operator; pass --op")
    return [
        read_entry(file, case.get("name", f"case {position}"), op, partial(_convert, case, op, content))
        for position, case in enumerate(content.cases)
    ]


def _convert(raw: dict[str, Any], op: str, file: _File) -> dict[str, Any]:
    case = _Case.model_validate(raw)
    schema = find_schema(op, None)
    attributes = dict(case.attrs)
    outputs = list(case.outputs.values())
    inputs = _inputs(case, schema, attributes, file)
    if schema.name == "Resize":
        _complete_resize(inputs, attributes, outputs[0])
    while inputs and inputs[-1] is None:
        inputs.pop()
    pinned = [_with_data(output, file) for output in outputs if output.data is not None]
    if 0 < len(pinned) < len(outputs):
        raise InvalidCase("outputs", "either every output has data or none has")
    credit = [case.provenance[key] for key in ("source", "test") if key in case.provenance]
    excuses_subnormals = re.search("subnormal|denormal", case.skipGpu.get("reason", ""), re.IGNORECASE)
    return {
        "op": qualified_name(schema),
        "attributes": attributes,
        "inputs": inputs,
        "expected": pinned or None,
        "declared": None if pinned else [{"dtype": each.dtype, "shape": each.shape} for each in outputs],
        "atol": _strictest([output.tolerance for output in outputs], case.tolerance),
        "rtol": _strictest([output.relTolerance for output in outputs], case.relTolerance),
        "readings": [],
        "excused": ["flush_subnormals"] if excuses_subnormals else [],
        "workgroup_size": case.tunables.WORKGROUP_SIZE,
        "note": case.provenance.get("notes"),
        "source": ", ".join(credit) or None,
    }


def _strictest(of_outputs: list[float | None], of_case: float | None) -> float | None:
    return min((tolerance for tolerance in of_outputs if tolerance is not None), default=of_case)


def _inputs(case: _Case, schema: Schema, attributes: dict[str, Any], file: _File) -> list[Any]:
    """The inputs in ONNX order. Those that the file lists under attrs are moved out of `attributes`."""
    names = [formal.name.lower() for formal in schema.inputs]
    inputs: list[Any] = [None] * len(names)
    for key, tensor in case.inputs.items():
        name = key.lower() if key.lower() in names else _ALIASES.get(key.lower())
        if name not in names:
            raise InvalidCase("inputs", unknown(f"input of {schema.name}", key, names))
        position = names.index(name)
        if inputs[position] is not None:
            raise InvalidCase("inputs", f"{quote(key)} gives the input {name!r} a second time")
        inputs[position] = _with_data(tensor, file, seed=position + 1)
        inputs[position]["dtype"] = index_dtype(schema, position, tensor.dtype)
    for position, (name, formal) in enumerate(zip(names, schema.inputs, strict=True)):
        if inputs[position] is None and name in attributes and name not in schema.attributes:
            values = attributes.pop(name)
            allowed = allowed_dtypes(schema, formal.type_str)
            has_type_of_first = position > 0 and formal.type_str == schema.inputs[0].type_str
            if has_type_of_first and inputs[0]:
                dtype = inputs[0]["dtype"]
            else:
                dtype = "float32" if "float32" in allowed else "int64"
            inputs[position] = _listed(dtype, values)
    return inputs


def _listed(dtype: str, values: Any) -> dict[str, Any]:
    if isinstance(values, list):
        return {"dtype": dtype, "shape": [len(values)], "values": values}
    return {"dtype": dtype, "shape": [], "values": [values]}


def _complete_resize(inputs: list[Any], attributes: dict[str, Any], output: _Output) -> None:
    """These files often give Resize's target only as the shape of its output, and omit a roi that covers the input."""
    try:
        sizes = [output.shape[axis] for axis in attributes.get("axes") or range(len(output.shape))]
    except (IndexError, TypeError):
        raise InvalidCase("attrs.axes", f"not axes of the output {output}") from None
    has_scales = inputs[_SCALES] is not None and 0 not in inputs[_SCALES]["shape"]
    if inputs[_SIZES] is None and not has_scales:
        inputs[_SCALES], inputs[_SIZES] = None, _listed("int64", sizes)
    if inputs[_ROI] is None and attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        inputs[_ROI] = _listed("float32", [0] * len(sizes) + [1] * len(sizes))


def _with_data(tensor: _Tensor, file: _File, seed: int = 0) -> dict[str, Any]:
    described = {"dtype": tensor.dtype, "shape": tensor.shape}
    if tensor.data is None:
        low, high = _range_of_made_up_data(tensor.dtype)
        return described | {"generate": {"kind": "random", "seed": seed, "low": low, "high": high}}
    data = dict(tensor.data)
    if isinstance(data.get("values"), dict):
        data["values"] = _fixture_array(data["values"].get("$ref"), file)
    if data.keys() == {"kind", "values"} and data["kind"] == "values":
        return described | {"values": data["values"]}
    return described | {"generate": data}


def _range_of_made_up_data(dtype: str) -> tuple[float, float]:
    """Never zero: zeros would let a kernel that writes nothing pass."""
    if is_float(dtype):
        return 0.5, 2
    return 1, min(integer_range(dtype)[1], 100)


def _fixture_array(reference: object, file: _File) -> Any:
    name = str(reference).removeprefix("#/fixtureArrays/")
    if name not in file.fixtureArrays:
        raise InvalidCase("$ref", unknown("fixture array", name, file.fixtureArrays))
    if not isinstance(file.fixtureArrays[name], list):
        raise InvalidCase("$ref", f"{quote(reference)} must point to a list of numbers")
    return file.fixtureArrays[name]

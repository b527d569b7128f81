"""A file's tensors as the fields of a Tensor."""

from collections.abc import Mapping
from typing import Any

from opverify.errors import InvalidCase, quote, unknown
from opverify.formats.entry import with_whole_numbers
from opverify.formats.hugging_face.documents import FileTensor
from opverify.spec.schemas import Schema, allowed_dtypes
from opverify.types.dtypes import integer_range, is_float

TensorFields = dict[str, Any]
_INDEX_DTYPES = {"int32", "int64"}
_ROTARY_TABLES = ("rotaryCos", "rotarySin")
_ROUNDS_TO_FLOAT16_INFINITY = 65520
_STAND_IN_STEPS = {"sinStep": 0.37, "cosStep": 0.11}


def onnx_dtype(schema: Schema, formal: Schema.FormalParameter, dtype: str) -> str:
    """WGSL has no int64, so these files hold indices, shapes and counts in 32 bits, often without a sign."""
    allowed = set(allowed_dtypes(schema, formal.type_str))
    if dtype in ("int32", "uint32") and dtype not in allowed and allowed and allowed <= _INDEX_DTYPES:
        return "int64" if "int64" in allowed else "int32"
    return dtype


def listed(dtype: str, values: Any) -> TensorFields:
    """A vector or a scalar."""
    if isinstance(values, list):
        return {"dtype": dtype, "shape": [len(values)], "values": values}
    return {"dtype": dtype, "shape": [], "values": [values]}


def is_known(tensor: FileTensor) -> bool:
    """Whether the file says what the elements are. The formulas of some recipes are not public."""
    if tensor.data is None:
        return not tensor.size
    if tensor.data.get("kind") == "fillFloat32":
        return tensor.data.keys() >= _STAND_IN_STEPS.keys()
    return tensor.data.get("kind") not in _ROTARY_TABLES


def with_data(tensor: FileTensor, arrays: Mapping[str, Any], seed: int = 0) -> TensorFields:
    """Where the data is not known, this makes up data of its kind. `arrays` are the file's fixtureArrays."""
    described = {"dtype": tensor.dtype, "shape": tensor.shape}
    if tensor.data is None:
        low, high = _range_of_made_up_data(tensor.dtype)
        return described | {"generate": {"kind": "random", "seed": seed, "low": low, "high": high}}
    data = dict(tensor.data)
    if data.get("kind") in _ROTARY_TABLES:
        return described | {"generate": {"kind": "random", "seed": seed}}
    if data.get("kind") == "fillFloat32":
        # Two inputs with the same data would hide a kernel that takes one for the other.
        data = {name: step * (1 + seed / 7) for name, step in _STAND_IN_STEPS.items()} | data
    if isinstance(data.get("values"), dict):
        data["values"] = _fixture_array(data["values"].get("$ref"), arrays)
    if not is_float(tensor.dtype):
        data = {name: with_whole_numbers(value) for name, value in data.items()}
    elif tensor.dtype == "float16":
        data |= {name: _overflowed(data[name]) for name in data.keys() & {"value", "values"}}
    if data.keys() == {"kind", "values"} and data["kind"] == "values":
        return described | {"values": data["values"]}
    return described | {"generate": data}


def _overflowed(value: Any) -> Any:
    """These files reuse float32 values for float16, where a typed array makes an infinity of those too large."""
    if isinstance(value, list):
        return [_overflowed(item) for item in value]
    if isinstance(value, int | float) and abs(value) >= _ROUNDS_TO_FLOAT16_INFINITY:
        return "Infinity" if value > 0 else "-Infinity"
    return value


def _range_of_made_up_data(dtype: str) -> tuple[float, float]:
    """Never zero: zeros would let a kernel that writes nothing pass."""
    if is_float(dtype):
        return 0.5, 2
    return 1, min(integer_range(dtype)[1], 100)


def _fixture_array(reference: object, arrays: Mapping[str, Any]) -> Any:
    name = str(reference).removeprefix("#/fixtureArrays/")
    if name not in arrays:
        raise InvalidCase("$ref", unknown("fixture array", name, arrays))
    if not isinstance(arrays[name], list):
        raise InvalidCase("$ref", f"{quote(reference)} must point to a list of numbers")
    return arrays[name]

"""Bodies on the wire: JSON, or safetensors with the JSON in its metadata."""

import hashlib
import json
from typing import Any, TypeVar

import jiter
import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel

from opverify.errors import InvalidCase, NotCovered, quote
from opverify.types.base import naming_the_field
from opverify.types.dtypes import NUMPY_DTYPES, STANDARD_DTYPES, Array
from opverify.types.packing import as_bytes

JSON = "application/json"
SAFETENSORS = "application/octet-stream"
REQUEST_KEY = "case"
REPLY_KEY = "reply"

# float32 is F32, bfloat16 is BF16, uint8 is U8 and so on.
_DTYPES = {
    name.replace("float", "f").replace("uint", "u").replace("int", "i").upper(): name for name in STANDARD_DTYPES
} | {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
Model = TypeVar("Model", bound=BaseModel)


def from_json(model: type[Model], body: str | bytes, arrays: dict[str, Array] | None = None) -> Model:
    with naming_the_field():
        return model.model_validate(_parse(body), context=arrays)


def _parse(body: str | bytes) -> dict[str, Any]:
    """With pydantic's parser, called directly because only so does it refuse a duplicate key."""
    try:
        document = jiter.from_json(body.encode() if isinstance(body, str) else body, catch_duplicate_keys=True)
    except ValueError as problem:
        raise InvalidCase("", f"Invalid JSON: {str(problem)[:200]}") from None
    if not isinstance(document, dict):
        raise InvalidCase("", "Input should be an object")
    return document


def digest(message: BaseModel, exclude: set[str] | None = None) -> str:
    """A hash of what the message says, however its tensors were written down. Recipes are not expanded."""
    arrays: dict[str, Array] = {}
    fields = message.model_dump(mode="json", exclude=exclude, exclude_defaults=True, context=arrays)
    hashed = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    for array in arrays.values():
        hashed.update(as_bytes(array))
    return hashed.hexdigest()[:32]


def to_safetensors(message: BaseModel, key: str) -> bytes:
    arrays: dict[str, Array] = {}
    text = message.model_dump_json(exclude_none=True, context=arrays)
    return safetensors.numpy.save(arrays, metadata={key: text})


def from_safetensors(model: type[Model], body: bytes, key: str) -> Model:
    try:
        tensors = safetensors.deserialize(body)  # type: ignore[no-untyped-call, unused-ignore]
    except safetensors.SafetensorError as problem:
        raise InvalidCase("body", f"not a safetensors file: {str(problem)[:200]}") from None
    # The library has checked the header, but gives out its metadata only for a file on disk.
    header = _parse(body[8 : 8 + int.from_bytes(body[:8], "little")])
    text = (header.get("__metadata__") or {}).get(key)
    if text is None:
        raise InvalidCase("body", f"the safetensors metadata has no key {key!r}")
    arrays = {}
    for name, tensor in tensors:
        if tensor["dtype"] not in _DTYPES:
            raise NotCovered("body", f"tensor {quote(name)} is {tensor['dtype']}, which is not covered")
        try:
            arrays[name] = np.frombuffer(tensor["data"], NUMPY_DTYPES[_DTYPES[tensor["dtype"]]]).reshape(
                tensor["shape"]
            )
        except ValueError as problem:
            raise InvalidCase("body", f"tensor {quote(name)}: {problem}") from None
    return from_json(model, text, arrays)

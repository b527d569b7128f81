"""A tensor as it stands in a file, a request or a response."""

import math
from base64 import b64decode, b64encode
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    Field,
    SerializationInfo,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from opverify.caching import cached_property
from opverify.errors import unknown
from opverify.types.base import Strict, naming_the_field
from opverify.types.dtypes import COMPACT_DTYPES, NUMPY_DTYPES, Array, DType, to_numbers
from opverify.types.generators import Generator, Values
from opverify.types.packing import as_bytes, from_bytes, packed_size

MAX_RANK = 8
MAX_LISTED_ELEMENTS = 4096
_ADDRESSABLE_ELEMENTS = 2**59


class TensorType(Strict):
    """A dtype and a shape."""

    dtype: DType
    shape: tuple[Annotated[int, Field(ge=0, lt=2**63)], ...]

    @field_validator("shape")
    @classmethod
    def _check_shape(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        if len(shape) > MAX_RANK:
            raise ValueError(f"rank {len(shape)} is above the limit of {MAX_RANK}")
        # numpy refuses such a shape even when a zero makes the tensor empty.
        if math.prod(max(length, 1) for length in shape) >= _ADDRESSABLE_ELEMENTS:
            raise ValueError(f"{list(shape)} is past the limit of what memory can address")
        return shape

    @staticmethod
    def of(array: Array) -> "TensorType":
        return TensorType.model_construct(dtype=array.dtype.name, shape=array.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return packed_size(self.dtype, self.size)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Tensor(TensorType):
    """A dtype, a shape and exactly one source of elements."""

    values: list[Any] | None = Field(
        default=None, description='Flat, row-major; "NaN", "Infinity" and "-Infinity" as strings.'
    )
    base64: str | None = Field(
        default=None,
        description="Little-endian bytes. Narrower elements share a byte, the first in its lowest bits.",
        repr=False,
    )
    generate: Generator | None = None
    ref: str | None = Field(default=None, description="A name in a safetensors body.")

    @classmethod
    def from_numpy(cls, array: Array | np.generic) -> "Tensor":
        with naming_the_field():
            return cls.model_validate(array)

    def numpy(self) -> Array:
        """The elements. A generator runs at the first call."""
        return self._array

    @cached_property
    def _array(self) -> Array:
        assert self.generate is not None, "every other source is read during validation"
        return self.generate.fill(self.size, self.dtype).reshape(self.shape)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Tensor)
            and (self.dtype, self.shape) == (other.dtype, other.shape)
            and as_bytes(self.numpy()) == as_bytes(other.numpy())
        )

    @model_validator(mode="wrap")
    @classmethod
    def _read_elements(cls, data: Any, validate: Any, info: ValidationInfo) -> Self:
        if isinstance(data, cls):
            return data
        tensor: Self
        if isinstance(data, np.ndarray | np.generic):
            tensor = validate({"dtype": data.dtype.name, "shape": data.shape})
            tensor.__dict__["_array"] = np.asarray(data, NUMPY_DTYPES[tensor.dtype], order="C")
            return tensor
        tensor = validate(data)
        sources = (tensor.values, tensor.base64, tensor.generate, tensor.ref)
        if sum(source is not None for source in sources) != 1:
            raise ValueError("a tensor needs exactly one of 'values', 'base64', 'generate' and 'ref'")
        if tensor.generate is not None:
            tensor.generate.check(tensor.size, tensor.dtype)
        else:
            tensor.__dict__["_array"] = tensor._decode(info.context or {}).reshape(tensor.shape)
        return tensor

    def _decode(self, body: dict[str, Array]) -> Array:
        if self.values is not None:
            return Values.model_construct(kind="values", values=self.values).fill(self.size, self.dtype)
        if self.ref is not None:
            if self.ref not in body:
                raise ValueError(f"ref needs a safetensors body: {unknown('tensor', self.ref, body)}")
            array = body[self.ref]
            if self.dtype in COMPACT_DTYPES and array.dtype == np.uint8:
                return self._from_bytes(array.ravel(), "the body")
            if (array.dtype.name, array.shape) != (self.dtype, self.shape):
                raise ValueError(f"declared as {self}, but the body holds {array.dtype}{list(array.shape)}")
        else:
            try:
                raw = b64decode(self.base64 or "", validate=True)
            except ValueError as problem:
                raise ValueError(f"base64 is not valid: {problem}") from None
            array = self._from_bytes(raw, "base64")
        if self.dtype == "bool" and array.view(np.uint8).max(initial=0) > 1:
            raise ValueError("a bool's byte must be 0 or 1")
        return array

    def _from_bytes(self, content: bytes | Array, source: str) -> Array:
        if len(content) != self.nbytes:
            raise ValueError(f"{source} holds {len(content)} bytes, but {self} needs {self.nbytes}")
        return from_bytes(content, self.dtype, self.size)

    # No return annotation: pydantic would publish it as the schema, in place of the fields.
    @model_serializer(mode="wrap")
    def _write_elements(self, _: Any, info: SerializationInfo):  # type: ignore[no-untyped-def]
        written: dict[str, Any] = {"dtype": self.dtype, "shape": list(self.shape)}
        if self.generate is not None:
            written["generate"] = self.generate.model_dump(mode=info.mode, exclude_none=True)
        elif info.context is not None:
            # The context collects the arrays of a safetensors body. That format lacks most compact dtypes.
            array = self.numpy()
            written["ref"] = f"t{len(info.context)}"
            info.context[written["ref"]] = np.asarray(as_bytes(array)) if self.dtype in COMPACT_DTYPES else array
        elif self.size <= MAX_LISTED_ELEMENTS:
            written["values"] = to_numbers(self.numpy())
        else:
            written["base64"] = to_base64(self.numpy())
        return written


def to_base64(array: Array) -> str:
    return b64encode(as_bytes(array)).decode()

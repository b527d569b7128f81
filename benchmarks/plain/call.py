"""What a plain implementation is given."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.plain.sums import ORDERS
from opverify.types.dtypes import Array, is_float

_ELEMENTS_HASHED = 64


class Call:
    def __init__(self, op: str, opset: int, given: Sequence[Array | None], attributes: dict[str, Any]) -> None:
        self.op, self.opset, self.given, self.attributes = op, opset, given, attributes
        self.inputs = [_widened(each) for each in given if each is not None]
        """Those that are present, with 16-bit floats as float32."""
        assert given[0] is not None
        self.dtype = given[0].dtype
        self.x = self.inputs[0]
        fingerprint = repr(self.x.shape).encode() + self.x.ravel()[:_ELEMENTS_HASHED].tobytes()
        self.order = ORDERS[zlib.crc32(fingerprint) % len(ORDERS)]
        """Differs from case to case, and is the same whenever a case is run again."""

    def optional(self, position: int) -> Array | None:
        given = self.given[position] if position < len(self.given) else None
        return None if given is None else _widened(given)

    def number(self, name: str) -> Any:
        """A float attribute, in the precision of the arithmetic."""
        return self.x.dtype.type(self.attributes[name])

    def narrowed(self, result: Array) -> Array:
        return np.asarray(result).astype(self.dtype)


Implementation = Callable[[Call], Array | list[Array]]
"""Gives the only output before it is rounded to the input's dtype, or a list of finished outputs,
each at its position in the schema."""


def _widened(array: Array) -> Array:
    return array.astype(np.float32) if is_float(array.dtype.name) and array.itemsize < 4 else array

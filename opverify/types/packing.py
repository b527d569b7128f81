"""Between an array and its bytes in a file, a body or a device buffer.

numpy gives every element at least a byte. Everywhere else elements narrower than that share a byte, the
first in the lowest bits, as ONNX stores them.
"""

from functools import cache

import numpy as np

from opverify.types.dtypes import NUMPY_DTYPES, Array, float_info, integer_info, is_float

BYTE_BITS = 8


@cache
def bit_width(dtype: str) -> int:
    if dtype == "bool":
        return BYTE_BITS
    return int(float_info(dtype).bits if is_float(dtype) else integer_info(dtype).bits)


def packed_size(dtype: str, count: int) -> int:
    """The bytes that `count` elements take, the last of which may be partly filled."""
    return (count * bit_width(dtype) + BYTE_BITS - 1) // BYTE_BITS


def aligned(size: int, to: int = 4) -> int:
    """`size` rounded up to a multiple of `to`. WebGPU copies whole words of 4 bytes."""
    return (size + to - 1) // to * to


def as_bytes(array: Array) -> memoryview:
    """Makes no copy of a contiguous array whose elements are whole bytes."""
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    width = bit_width(array.dtype.name)
    if width >= BYTE_BITS:
        return content.data
    per_byte = BYTE_BITS // width
    packed = np.zeros(packed_size(array.dtype.name, array.size), np.uint8)
    for place in range(per_byte):
        elements = content[place::per_byte]
        packed[: elements.size] |= (elements & (2**width - 1)) << (place * width)
    return packed.data


def from_bytes(content: bytes | Array, dtype: str, count: int) -> Array:
    """The first `count` elements, flat."""
    width = bit_width(dtype)
    if width >= BYTE_BITS:
        return np.frombuffer(content, NUMPY_DTYPES[dtype], count)
    packed = np.frombuffer(content, np.uint8, packed_size(dtype, count))
    elements = np.empty((packed.size, BYTE_BITS // width), np.uint8)
    for place, column in enumerate(elements.T):
        np.bitwise_and(packed >> (place * width), 2**width - 1, out=column)
    return elements.ravel()[:count].view(NUMPY_DTYPES[dtype])


def every_value(dtype: str) -> Array:
    """Of a dtype of a byte or less, in the order of their bits."""
    return np.arange(2 ** bit_width(dtype), dtype=np.uint8).view(NUMPY_DTYPES[dtype])

"""How many elements one load or store moves."""

import math

from opverify.gpu.codegen.builder import VECTOR_BYTES, Storage

WORD_BYTES = 4


def lanes_within(storage: Storage, length: int = 0, most: int = VECTOR_BYTES) -> int:
    """The most neighbours that one load can take, if their number must divide `length`. Any number divides 0."""
    lanes = math.gcd(length, VECTOR_BYTES // storage.itemsize, most)
    return lanes if storage.itemsize < 8 and lanes * storage.itemsize >= WORD_BYTES else 1


def unit_of(size: int) -> tuple[str, int]:
    """The dtype and the lanes with which one load moves `size` bytes, a power of two up to a vector."""
    if size < WORD_BYTES:
        return f"uint{8 * size}", 1
    return "uint32", size // WORD_BYTES

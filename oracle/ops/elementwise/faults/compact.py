"""How elementwise kernels misread and miswrite the compact dtypes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.operands import input_name
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.types.dtypes import COMPACT_DTYPES, NUMPY_DTYPES, Array
from opverify.types.packing import BYTE_BITS, bit_width

_FLOAT8_KINDS = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")


def reversed_in_bytes(array: Array) -> Array:
    """The elements that share a byte, in the opposite order. The padding of the last byte is 0."""
    per_byte = BYTE_BITS // bit_width(array.dtype.name)
    padded = np.pad(array.reshape(-1).view(np.uint8), (0, -array.size % per_byte))
    return padded.reshape(-1, per_byte)[:, ::-1].flatten()[: array.size].view(array.dtype).reshape(array.shape)


@suspects_of(Elementwise)
def compact_suspects(op: Elementwise, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    inputs = {n: each.numpy() for n, each in enumerate(op.operands) if each.dtype in COMPACT_DTYPES}
    packed = {n: array for n, array in inputs.items() if bit_width(array.dtype.name) < BYTE_BITS}
    for positions in dict.fromkeys([*((n,) for n in packed), tuple(packed)] if packed else []):
        names = " and ".join(input_name(op.node, n) for n in positions)
        misread: dict[str | int, Array] = {n: reversed_in_bytes(packed[n]) for n in positions}
        yield trial.suspect("wrong_nibble_order", f"each byte of {names} is unpacked from its highest bits", misread)
    if bit_width(op.dtype) < BYTE_BITS:
        yield Suspect(
            "wrong_nibble_order",
            "each byte of the output is filled from its highest bits",
            partial(_is_reversed, op, trial),
        )
    if (dtype := op.operands[0].dtype) in _FLOAT8_KINDS:
        for other in (each for each in _FLOAT8_KINDS if each != dtype):
            misread = {n: each.view(NUMPY_DTYPES[other]) for n, each in inputs.items() if each.dtype.name == dtype}
            yield trial.suspect("wrong_float8_kind", f"{dtype} is read as {other}", misread)


def _is_reversed(op: Elementwise, trial: Trial) -> bool:
    return trial.gives(reversed_in_bytes(op.answers()[0].rounded()))

"""QuantizeLinear and DequantizeLinear, and their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted import common
from benchmarks.planted.numpy_kernel import F16, F32, Kernel, mistake, plant, require
from opverify.types.dtypes import Array, integer_range, is_float


@dataclass(frozen=True, kw_only=True)
class Quantisation(Kernel):
    quotient_dtype: str
    block_of: Callable[[Array, int], Array] = lambda index, block: index // block
    levels: Callable[[Array, Array], Array] = lambda quotient, zero: np.rint(quotient) + zero
    saturate: Callable[[Array, int, int], Array] = np.clip
    restore: Callable[[Array, Array, Array], Array] = lambda x, scale, zero: (x - zero).astype(np.float32) * scale

    def float_dtype(self, op: str, inputs: list[Any]) -> str:
        return str(inputs[1].dtype.name)

    def _spread(self, parameter: Array, x: Array, given: dict[str, Any]) -> Array:
        if parameter.size == 1 and parameter.ndim <= 1:
            return parameter.reshape(())
        axis, block = given["axis"] % x.ndim, given.get("block_size", 0)
        indices = self.block_of(np.arange(x.shape[axis]), block or 1)
        if block:
            return parameter.take(indices, axis, mode="clip")
        return parameter.take(indices, mode="clip").reshape(-1, *[1] * (x.ndim - 1 - axis))

    def QuantizeLinear(self, x: Array, scale: Array, zero: Array | None = None, **given: Any) -> Array:
        require(zero is not None and x.dtype.kind == "f", "floats, with a zero point")
        assert zero is not None
        require(not is_float(zero.dtype.name), "integer levels")
        quotient = (x / self._spread(scale, x, given)).astype(self.quotient_dtype).astype(np.float32)
        levels = self.levels(quotient, self._spread(zero, x, given))
        return np.asarray(self.saturate(levels, *integer_range(zero.dtype.name))).astype(np.int64).astype(zero.dtype)

    def DequantizeLinear(self, x: Array, scale: Array, zero: Array | None = None, **given: Any) -> Array:
        require(
            x.itemsize <= 2 and not is_float(x.dtype.name) and not given.get("output_dtype"),
            "integers of up to 16 bits, restored to the scale's type",
        )
        zeros = np.zeros((), np.int32) if zero is None else self._spread(zero, x, given).astype(np.int32)
        return self.restore(x.astype(np.int32), self._spread(scale, x, given), zeros)


def _ties_away(quotient: Array, zero: Array) -> Array:
    return np.asarray(np.copysign(np.floor(np.abs(quotient) + 0.5), quotient) + zero)


def _without_sign_extension(x: Array) -> Array:
    return x.view(f"u{x.itemsize}") if x.dtype.kind == "i" else x


def _bytes_reversed(x: Array) -> Array:
    return x.take(np.arange(x.size) ^ 3, mode="clip").reshape(x.shape) if x.itemsize == 1 else x


def _high_nibble_first(x: Array) -> Array:
    if x.dtype.name not in ("int4", "uint4"):
        return x
    return np.append(x, np.zeros(1, x.dtype)).take(np.arange(x.size) ^ 1).reshape(x.shape)


def _whole_words_only(y: Array) -> Array:
    if y.size >= common.LONG:
        y.reshape(-1)[y.size - y.size % 4 :] = 0
    return y


_KERNEL32, _KERNEL16 = Quantisation(quotient_dtype=F32), Quantisation(quotient_dtype=F16)
_FIRST_SCALE = mistake(
    "every channel has the first scale", "wrong_broadcast", block_of=lambda i, b: i // b if b > 1 else np.zeros_like(i)
)
_BLOCKS_AS_AXIS = mistake("blocks are treated as per-axis", "wrong_block", block_of=lambda index, block: index)
_WHOLE_WORDS = mistake("long tensors lose their partial last word", "partial_tile", store=_whole_words_only)
_U32 = mistake(
    "the zero point is subtracted in u32",
    "unsigned_wrap",
    restore=lambda x, scale, zero: np.asarray(x - zero).astype(np.uint32).astype(np.float32) * scale,
)

FAULTS = [
    *plant(
        "QuantizeLinear",
        F32,
        _KERNEL32,
        common.ONE_DIMENSION,
        _FIRST_SCALE,
        _WHOLE_WORDS,
        mistake("ties go away from zero", "wrong_rounding", levels=_ties_away),
        mistake("levels wrap", "saturation_missing", saturate=lambda levels, low, high: levels),
        mistake(
            "the range is symmetric",
            "wrong_saturation",
            saturate=lambda levels, low, high: np.clip(levels, max(low, -high), high),
        ),
        mistake("the zero point comes before rounding", "zero_point_misapplied", levels=lambda q, z: np.rint(q + z)),
        mistake("x passes through float16", "precision_lost", load=common.through_float16),
    ),
    *plant(
        "QuantizeLinear",
        F16,
        _KERNEL16,
        _BLOCKS_AS_AXIS,
        mistake("the quotient is truncated", "wrong_rounding", levels=lambda q, z: np.trunc(q) + z),
        mistake("the zero point is forgotten", "y_zero_point_ignored", levels=lambda q, z: np.rint(q)),
    ),
    *plant(
        "DequantizeLinear",
        F32,
        _KERNEL32,
        common.STORED_IN_FLOAT16,
        _BLOCKS_AS_AXIS,
        _U32,
        mistake("levels lack their sign extension", "wrong_signedness", load=_without_sign_extension),
        mistake("the zero point comes after the scale", "zero_point_misapplied", restore=lambda x, s, z: x * s - z),
        mistake("the high nibble is unpacked first", "wrong_nibble_order", load=_high_nibble_first),
        mistake("a channel's index has 10 bits", None, block_of=lambda index, block: index // block % 1024),
    ),
    *plant(
        "DequantizeLinear",
        F16,
        _KERNEL16,
        _FIRST_SCALE,
        _WHOLE_WORDS,
        mistake("the zero point is forgotten", "x_zero_point_ignored", restore=lambda x, s, z: x * s),
        mistake("the bytes of a word are unpacked in reverse", None, load=_bytes_reversed),
    ),
]

"""The ways in which kernels misread block-quantised weights, whatever they then do with them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opverify.oracle.ops.block_quantised.weights import BlockWeights, middle_level
from opverify.types.dtypes import Array, is_float
from opverify.types.packing import BYTE_BITS

Read = Callable[[Array, Array], Array]
"""Gives a number for each row and each position in it, or each block of it."""


@dataclass(frozen=True)
class Misreading:
    cause: str
    detail: str
    weights_at: Read


@dataclass(frozen=True)
class _Reader:
    """How a kernel gets the three parts of a weight. The arguments of `zero` and `scale` are rows and blocks."""

    weights: BlockWeights
    level: Read
    zero: Read
    scale: Read
    subtract: Callable[[Array, Array], Array] = np.subtract

    def __call__(self, rows: Array, positions: Array) -> Array:
        blocks = self.weights.block_of(positions)
        return np.asarray(
            self.subtract(self.level(rows, positions), self.zero(rows, blocks)) * self.scale(rows, blocks)
        )


def misreadings(weights: BlockWeights) -> Iterator[Misreading]:
    right = _Reader(weights, weights.level_at, weights.zero_at, weights.scale_at)
    if not is_float(weights.levels.dtype.name):
        yield from _of_levels(right)
        yield from _of_zero_points(right)
    yield from _of_scales(right)


def _flat(weights: BlockWeights, stored: Array, index: Callable[[Array, Array], Array]) -> Read:
    """Reads `stored` at a flat `index`, counted in its numbers. A read past the end gives the last."""
    row, count = stored.reshape(1, -1), stored.size * weights.per_element(stored)
    return lambda rows, places: weights.number_at(row, np.zeros((), int), np.clip(index(rows, places), 0, count - 1))


def _reversed_in_bytes(weights: BlockWeights, stored: Array) -> Read:
    pitch, last_lane = stored.shape[1] * weights.per_element(stored), BYTE_BITS // weights.bits - 1
    return _flat(weights, stored, lambda rows, places: (rows * pitch + places) ^ last_lane)


def _constant(number: int) -> Read:
    return lambda rows, blocks: np.array(float(number))


def _of_levels(right: _Reader) -> Iterator[Misreading]:
    weights, middle = right.weights, middle_level(right.weights.bits)
    pitch, per_byte = weights.levels.shape[1] * weights.per_element(weights.levels), BYTE_BITS // weights.bits
    if per_byte > 1:
        swapped = _reversed_in_bytes(weights, weights.levels)
        yield Misreading(
            "wrong_nibble_order", "a byte's levels are read from its high bits down", replace(right, level=swapped)
        )

        def in_planes(rows: Array, positions: Array) -> Array:
            lane, byte = np.divmod(positions % weights.block, weights.block // per_byte)
            return np.asarray(rows * pitch + positions - positions % weights.block + byte * per_byte + lane)

        detail = "a block's first levels are read from the low bits of all its bytes, as in GGUF"
        yield Misreading("wrong_nibble_order", detail, replace(right, level=_flat(weights, weights.levels, in_planes)))
    if pitch != weights.length:
        unpadded = _flat(weights, weights.levels, lambda rows, positions: rows * weights.length + positions)
        yield Misreading("row_padding", "rows of levels are not padded to whole blocks", replace(right, level=unpadded))

    def wrapped(read: Read, lowest: int) -> Read:
        return lambda rows, places: (read(rows, places) - lowest) % (2 * middle) + lowest

    if weights.levels.dtype.name == "int4":
        detail, lowest = "levels are read without their sign", 0
    else:
        detail, lowest = "levels are read as two's complement", -middle
    cause, misread = "wrong_signedness", replace(right, level=wrapped(right.level, lowest))
    yield Misreading(cause, detail, misread)
    if weights.zeros is not None:
        yield Misreading(cause, f"{detail}, and zero points too", replace(misread, zero=wrapped(right.zero, lowest)))
    elif weights.default_zero:
        yield Misreading(cause, f"{detail}, without a zero point", replace(misread, zero=_constant(0)))
    in_u32 = replace(right, subtract=lambda level, zero: (level - zero) % 2**32)
    yield Misreading("unsigned_wrap", "the zero point is subtracted in u32", in_u32)


def wrong_default_zeros(bits: int, right: int) -> Iterator[tuple[int, str]]:
    """Each zero point that a kernel might assume where none is given, with the words for it."""
    for zero in sorted({0, middle_level(bits) - 1, middle_level(bits), middle_level(4)} - {right}):
        yield zero, f"the default zero point is taken to be {zero}, not {right}"


def _of_zero_points(right: _Reader) -> Iterator[Misreading]:
    weights, zeros = right.weights, right.weights.zeros
    yield Misreading("wrong_zero_point", "the zero point is added", replace(right, subtract=np.add))
    if zeros is None:
        for zero, detail in wrong_default_zeros(weights.bits, weights.default_zero):
            yield Misreading("wrong_zero_point", detail, replace(right, zero=_constant(zero)))
        return
    yield Misreading("wrong_zero_point", "no zero point is subtracted", replace(right, zero=_constant(0)))
    gptq = replace(right, zero=lambda rows, blocks: right.zero(rows, blocks) + 1)
    yield Misreading("wrong_zero_point", "1 is added to each zero point, as in GPTQ's files", gptq)
    count, per_element = weights.scales.shape[1], weights.per_element(zeros)

    def unpadded(rows: Array, blocks: Array) -> Array:
        return np.asarray(rows * count + blocks)

    if weights.bits < BYTE_BITS and not is_float(zeros.dtype.name):
        detail = "a byte's zero points are read from its high bits down"
        yield Misreading("zero_point_packing", detail, replace(right, zero=_reversed_in_bytes(weights, zeros)))
    if per_element > 1:
        as_bytes = _flat(replace(weights, bits=BYTE_BITS), zeros, unpadded)
        yield Misreading("zero_point_packing", "each zero point is read as a whole byte", replace(right, zero=as_bytes))
    if count % per_element:
        detail = "rows of zero points are not padded to whole bytes"
        yield Misreading("row_padding", detail, replace(right, zero=_flat(weights, zeros, unpadded)))


def _of_scales(right: _Reader) -> Iterator[Misreading]:
    weights, (row_count, count) = right.weights, right.weights.scales.shape

    def moved(step: int, within_row: bool, rows: Array, blocks: Array) -> Array:
        return np.asarray(rows * count + (np.clip(blocks + step, 0, count - 1) if within_row else blocks + step))

    lookups: list[tuple[str, Callable[[Array, Array], Array]]] = [
        (f"each block takes the scale of the {which} one", partial(moved, step, within_row))
        for which, step in (("next", 1), ("previous", -1))
        for within_row in (True, False)
    ]
    if count > 1:
        lookups += [
            ("neighbouring blocks exchange their scales", lambda rows, blocks: (rows * count + blocks) ^ 1),
            ("every block takes the scale of its row's first", lambda rows, blocks: rows * count + 0 * blocks),
            ("the scales are read transposed", lambda rows, blocks: blocks * row_count + rows),
        ]
    if weights.length % weights.block:
        detail = "a row's short last block is not counted among its scales"
        lookups.append((detail, lambda rows, blocks: rows * (count - 1) + blocks))
    for detail, index in lookups:
        yield Misreading("wrong_block", detail, replace(right, scale=_flat(weights, weights.scales, index)))

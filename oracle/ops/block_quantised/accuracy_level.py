"""What MatMulNBits' `accuracy_level` lets a kernel lose: it may narrow the factors before it multiplies them."""

from dataclasses import replace

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import NON_FINITE_SPREADS, Concern, Reading
from opverify.oracle.ops.block_quantised.product import QuantisedProduct, by_row, from_rounded_terms
from opverify.types.dtypes import Array, float_info

FLOAT16, BFLOAT16, INT8 = 2, 3, 4
WIDE_INT8_BLOCKS = Reading(
    "wide_int8_blocks",
    "at accuracy_level 4, A is quantised in blocks of 128 although block_size is smaller",
    Concern.PRECISION,
)
WIDE_BLOCK = 128
_LARGEST_INT8 = 127
_DEVIATIONS, _DEVIATIONS_BESIDE_REPLAY = 6, 2
"""Standard deviations of the noise that quantising A adds: alone, and on top of what it really loses."""


def read_accuracy_level(node: Node) -> int:
    level: int = node.attributes["accuracy_level"]
    if not 0 <= level <= INT8:
        node.refuse("accuracy_level", f"must be from 0 to {INT8}, not {level}")
    return level


def with_narrowed_factors(op: QuantisedProduct, estimate: Estimate, chunk: Chunk, norm: Array, level: int) -> Estimate:
    """A level is a minimum, so int8 also allows what bfloat16 loses."""
    if level < FLOAT16:
        return estimate
    info = float_info("float16" if level == FLOAT16 else "bfloat16")
    error = float(info.eps) / 2 * from_rounded_terms(estimate.value, norm, roundings=2)
    a = op.left(chunk).astype(np.float64)
    if level == FLOAT16:
        return _within_float16(op, estimate.off_by(lambda: error), chunk, finite_or_zero(a))
    if level == BFLOAT16:
        return estimate.off_by(lambda: error)
    return _within_int8(op, estimate, chunk, a, error)


def _within_float16(op: QuantisedProduct, estimate: Estimate, chunk: Chunk, a: Array) -> Estimate:
    """Both factors may leave float16's range."""
    info, of_weights = float_info("float16"), op.weight_magnitudes(chunk)
    of_a = by_row(np.abs(a).sum(1), chunk)
    estimate = estimate.off_by(lambda: float(info.smallest_subnormal) * (of_a + of_weights))
    largest = np.maximum(by_row(np.abs(a).max(1), chunk), of_weights)
    return estimate.overflowing_at(lambda: largest > float(info.max), NON_FINITE_SPREADS)


def _within_int8(op: QuantisedProduct, estimate: Estimate, chunk: Chunk, a: Array, least_error: Array) -> Estimate:
    precision, blocks = estimate.precision, [op.block_size]
    if op.block_size < min(WIDE_BLOCK, op.terms) and op.node.reads(WIDE_INT8_BLOCKS):
        blocks.append(WIDE_BLOCK)
    error, is_lost = least_error, np.asarray(~np.isfinite(a).all(1))
    for block in blocks:
        steps = int8_steps(finite_or_zero(a), block)
        error = np.maximum(error, _from_int8(op, chunk, finite_or_zero(a), steps, block))
        # A block's step is a float too, and so is its reciprocal.
        is_lost |= ((steps > 0) & (steps < float(float_info(precision.dtype).smallest_normal))).any(1)
    estimate = estimate.off_by(lambda: error)
    if is_lost.any() and precision.may_break_down():
        # int8 has no NaN and no infinity, so what such a row of A becomes is anyone's guess.
        return replace(estimate, error=np.where(by_row(is_lost, chunk), np.inf, estimate.error))
    return estimate


def int8_steps(a: Array, block: int) -> Array:
    """For each element, the distance between the levels of its block."""
    peaks = np.maximum.reduceat(np.abs(a), np.arange(0, a.shape[1], block), axis=1)
    return np.asarray(peaks[:, np.arange(a.shape[1]) // block] / _LARGEST_INT8)


def _from_int8(op: QuantisedProduct, chunk: Chunk, a: Array, steps: Array, block: int) -> Array:
    """The error of the usual quantisation, which may lean one way, or that of any other whose errors scatter."""

    def compute() -> Array:
        lost = np.rint(finite_or_zero(a / steps)) * steps - a
        real = op.times(lost, op.finite_rows, chunk)
        # An element that is far below its block's step becomes 0, and loses no more than itself.
        variances = np.minimum(np.square(steps) / 12, np.square(a))
        deviation = np.sqrt(op.times(variances, lambda columns: np.square(op.finite_rows(columns)), chunk))
        return np.asarray(np.maximum(np.abs(real) + _DEVIATIONS_BESIDE_REPLAY * deviation, _DEVIATIONS * deviation))

    return op.remembered(chunk, f"int8 in blocks of {block}", compute)

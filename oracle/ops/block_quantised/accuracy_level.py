"""What MatMulNBits' `accuracy_level` lets a kernel lose: it may narrow the factors before it multiplies them."""

from dataclasses import replace
from functools import partial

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
    if level == FLOAT16:
        return _within_float16(op, estimate.off_by(lambda: error), chunk)
    if level == BFLOAT16:
        return estimate.off_by(lambda: error)
    return _within_int8(op, estimate, chunk, error)


def _within_float16(op: QuantisedProduct, estimate: Estimate, chunk: Chunk) -> Estimate:
    """Both factors may leave float16's range."""
    info, of_weights = float_info("float16"), op.weight_magnitudes(chunk)
    magnitudes = np.abs(op.finite_left(chunk))
    of_a = by_row(magnitudes.sum(1), chunk)
    estimate = estimate.off_by(lambda: float(info.smallest_subnormal) * (of_a + of_weights))
    largest = np.maximum(by_row(magnitudes.max(1), chunk), of_weights)
    return estimate.overflowing_at(lambda: largest > float(info.max), NON_FINITE_SPREADS)


def _within_int8(op: QuantisedProduct, estimate: Estimate, chunk: Chunk, least_error: Array) -> Estimate:
    precision, blocks = estimate.precision, [op.block_size]
    if op.block_size < min(WIDE_BLOCK, op.terms) and op.node.reads(WIDE_INT8_BLOCKS):
        blocks.append(WIDE_BLOCK)
    error = least_error
    for block in blocks:
        error = np.maximum(error, op.remembered(chunk, ("int8", block), partial(_from_int8, op, chunk, block)))
    estimate = estimate.off_by(lambda: error)
    # A block's step is a float too, and so is its reciprocal. int8 has no NaN and no infinity.
    least_steps = op.remembered(chunk[:-1], "least int8 steps", partial(_least_steps, op, chunk))
    is_lost = least_steps < float(float_info(precision.dtype).smallest_normal)
    if is_lost.any() and precision.may_break_down():
        return replace(estimate, error=np.where(by_row(is_lost, chunk), np.inf, estimate.error))
    return estimate


def int8_steps(a: Array, block: int) -> Array:
    """For each element, the distance between the levels of its block."""
    peaks = np.maximum.reduceat(np.abs(a), np.arange(0, a.shape[1], block), axis=1)
    return np.asarray((peaks / _LARGEST_INT8)[:, np.arange(a.shape[1]) // block])


def _least_steps(op: QuantisedProduct, chunk: Chunk) -> Array:
    """For each row of A, its least step that is not 0; or 0 if the row is not finite."""
    steps = int8_steps(op.finite_left(chunk), op.block_size)
    return np.where(np.isfinite(op.left(chunk)).all(1), steps.min(1, where=steps > 0, initial=np.inf), 0)


def _from_int8(op: QuantisedProduct, chunk: Chunk, block: int) -> Array:
    """The error of the usual quantisation, which may lean one way, or that of any other whose errors scatter."""

    def losses() -> Array:
        a = op.finite_left(chunk)
        steps = int8_steps(a, block)
        return np.asarray(np.rint(finite_or_zero(a / steps)) * steps - a)

    def variances() -> Array:
        # An element that is far below its block's step becomes 0, and loses no more than itself.
        a = op.finite_left(chunk)
        return np.asarray(np.minimum(np.square(int8_steps(a, block)) / 12, np.square(a)))

    real = op.times(op.remembered(chunk[:-1], ("int8 losses", block), losses), op.finite_rows, chunk)
    of_a = op.remembered(chunk[:-1], ("int8 variances", block), variances)
    deviation = np.sqrt(op.times(of_a, lambda columns: np.square(op.finite_rows(columns)), chunk))
    return np.asarray(np.maximum(np.abs(real) + _DEVIATIONS_BESIDE_REPLAY * deviation, _DEVIATIONS * deviation))

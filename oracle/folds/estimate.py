"""Exact values that carry the error which a correct implementation may have gathered on the way to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opverify.dtypes import Array, is_float, saturate
from opverify.tensor import TensorType
from oracle.answer import Answer, Block
from oracle.boxes import Box, within
from oracle.node import Node
from oracle.precision import Precision
from oracle.readings import Reading

LOST_INTERMEDIATE = Reading(
    "lost_intermediate", "a partial result may overflow, underflow or cancel to nothing, although the result does not"
)
SINGLE_ACCUMULATOR = Reading("single_accumulator", "a sum of more than 8,192 terms is added up in one running total")
_LONGEST_CHAIN = 8192
_LARGEST_LOSS = 1 / 16
"""A sum that has stalled is wrong under every reading. Without this limit, long 16-bit sums could be anything."""

# WGSL's accuracies, in roundings: one ulp is up to two.
DIVISION = 5
SQUARE_ROOT = 9


def exp_roundings(argument: Array) -> Array:
    """3 + 2|x| ulp, and the rounding of x itself."""
    return np.asarray(6 + 5 * np.abs(argument))


def log_roundings(logarithm: Array) -> Array:
    """As an absolute error: 2**-21 near 1, and 3 ulp elsewhere."""
    return np.asarray(8 + 6 * np.abs(logarithm))


def power_roundings(base: Array, exponent: float) -> Array:
    """WGSL's pow is as good as exp2(exponent * log2(base))."""
    logarithm = np.nan_to_num(np.log(np.abs(base)), posinf=0, neginf=0)
    return np.asarray(
        abs(exponent) * (log_roundings(logarithm) + np.abs(logarithm)) + exp_roundings(exponent * logarithm)
    )


def chain_error(node: Node, precision: Precision, count: Any) -> Array:
    """Precision.sum_error of `count` terms. That of a very long chain would hide faults, so it takes a reading."""
    additions = np.maximum(np.asarray(count) - 1, 0)
    if additions.max(initial=0) > _LONGEST_CHAIN and not node.reads(SINGLE_ACCUMULATOR):
        additions = np.minimum(additions, _LONGEST_CHAIN)
    roundings = np.minimum(additions, 0.375 * additions + 4 * np.sqrt(additions))
    return np.asarray(np.minimum(precision.roundoff * roundings, _LARGEST_LOSS))


def finite_or_zero(values: Array) -> Array:
    """The result may be `values` itself."""
    is_finite = np.isfinite(values)
    return np.asarray(values) if is_finite.all() else np.where(is_finite, values, 0)


@dataclass(frozen=True)
class Estimate:
    value: Array
    error: Array
    """Infinite where nothing can be said about a computed value."""
    overflows: Array
    """Where a partial result can overflow, and leave an infinity or a NaN."""

    def through(self, function: Callable[[Array], Array], own_error: Callable[[Array], Array]) -> "Estimate":
        """A monotonic function of the value. `own_error` is given its result."""
        value, error = np.asarray(function(self.value)), np.zeros(())
        for end in (function(self.value - self.error), function(self.value + self.error)):
            is_same = (end == value) | (np.isnan(end) & np.isnan(value))
            error = np.maximum(error, np.where(is_same, 0, np.nan_to_num(abs(end - value), nan=np.inf, posinf=np.inf)))
        return replace(self, value=value, error=error + finite_or_zero(own_error(np.abs(value) + error)))

    def block(self, node: Node, dtype: str) -> Block:
        """An integer result is the truncated value."""
        block = Block(self.value, self.error)
        unbounded = ~np.isfinite(self.error)
        if not is_float(dtype):
            ends = (saturate(self.value - self.error, dtype), saturate(self.value + self.error, dtype))
            block = Block(saturate(self.value, dtype), span=ends, unrounded=self.value)
            unbounded = unbounded | self.overflows
        if (np.any(unbounded) or np.any(self.overflows)) and node.reads(LOST_INTERMEDIATE):
            block.also_right = lambda actual: unbounded | (self.overflows & ~np.isfinite(actual))
        return block

    def answer(self, node: Node, output: TensorType) -> Answer:
        parts = [each.reshape(output.shape) for each in np.broadcast_arrays(self.value, self.error, self.overflows)]

        def block(box: Box, bounded: bool) -> Block:
            return Estimate(*(within(each, box) for each in parts)).block(node, output.dtype)

        return Answer(output, block)


def exact_answer(output: TensorType, values: Array, also: Callable[..., Array] | None = None, *given: Array) -> Answer:
    """`also` marks further elements as right. It receives the candidate's, then those of each array `given`."""
    if also is None:
        return Answer.whole(output, values)
    shaped = [np.broadcast_to(each, values.shape).reshape(output.shape) for each in (values, *given)]

    def block(box: Box, bounded: bool) -> Block:
        right, *parts = (within(each, box) for each in shaped)
        return Block(right, also_right=lambda actual: also(actual, *parts))

    return Answer(output, block)

"""The values and the bound of any operator that is `scale * (a sum of products) + weight * addend`."""

import math
import threading
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from opverify.dtypes import Array, Shape, is_float
from opverify.tensor import Tensor
from oracle.answer import Answer, Block
from oracle.arrays import filled, store
from oracle.boxes import Box, each_box, fits_a_box, within
from oracle.broadcast import with_rank
from oracle.folds.estimate import finite_or_zero
from oracle.folds.groups import spread_over
from oracle.node import Node
from oracle.operator import Operator
from oracle.precision import Precision
from oracle.readings import NON_FINITE_SPREADS, Reading
from oracle.windows import NEGATIVE_PADS

PADDING_SKIPPED = Reading("padding_skipped", "a NaN or infinite weight is not multiplied by the zeros of the padding")
Prepare = Callable[[Array], Array]
"""Maps a factor's elements, one by one, to the numbers that are multiplied."""


def prepared(x: Array, prepare: Prepare) -> Array:
    # A few boxes do not repay waking the threads, whose cores BLAS may still be spinning on.
    if fits_a_box(x.size // 16):
        return prepare(x)
    if x.strides[-2:] != tuple(sorted(x.strides[-2:], reverse=True)):
        # BLAS takes a transposed matrix as it is.
        return prepared(x.mT, prepare).mT
    return filled(x.shape, prepare(x[:0]).dtype, lambda box, part: store(part, prepare(x[box])))


@dataclass(frozen=True)
class Addend:
    position: int
    shape: Shape
    """Broadcasts to the output."""
    weight: float = 1.0


class SumOfProducts(Operator):
    factors: list[Tensor]
    terms: int
    """The most products in one output element."""
    scale = 1.0
    addend: Addend | None = None
    is_staged = False
    """Whether a rounded partial result may be multiplied by a further factor."""
    is_padded = False

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._totals: dict[tuple[str, bool], Array] = {}
        self._lock = threading.Lock()

    @abstractmethod
    def contract(self, prepare: Prepare, padding: float) -> Array:
        """The sums over the prepared factors, in the output's shape. `padding` lies outside the first factor."""

    def under(self, readings: frozenset[Reading]) -> Operator:
        other = super().under(readings)
        assert isinstance(other, SumOfProducts)
        # No other reading changes which products there are.
        if NEGATIVE_PADS not in readings:
            other._totals, other._lock = self._totals, self._lock
        return other

    def total(self, name: str, prepare: Prepare, skips_padding: bool = False) -> Array:
        """`contract` of the prepared factors. It is computed whole and once, for all boxes and readings."""
        with self._lock, np.errstate(all="ignore"):
            if (name, skips_padding) not in self._totals:
                wide = np.float64 if is_float(self.outputs[0].dtype) else np.uint64
                padding = 0 if skips_padding else prepare(np.zeros(1, wide))[0]
                self._totals[name, skips_padding] = np.asarray(
                    self.contract(lambda x: np.asarray(prepare(x.astype(wide))), padding)
                )
            return self._totals[name, skips_padding]

    def added(self, box: Box) -> Array:
        """The addend's elements, not yet weighted. They broadcast to the box."""
        if self.addend is None:
            return np.zeros((), self.outputs[0].dtype if not is_float(self.outputs[0].dtype) else float)
        shaped = self.node.input(self.addend.position).numpy().reshape(self.addend.shape)
        return spread_over(shaped.reshape(with_rank(shaped.shape, len(box))), box)

    def answers(self) -> list[Answer]:
        (output,) = self.outputs
        return [Answer(output, _Floats(self).block if is_float(output.dtype) else self._integers, shares_work=True)]

    def _integers(self, box: Box, bounded: bool) -> Block:
        """Sums wrap around, so unsigned 64-bit arithmetic serves every type."""
        dtype, weight = self.outputs[0].dtype, self.addend.weight if self.addend else 0.0
        sums, added = within(self.total("values", np.asarray), box), self.added(box)
        if self.scale.is_integer() and weight.is_integer():
            scale, factor = (np.uint64(int(each) % 2**64) for each in (self.scale, weight))
            return Block(np.asarray(sums * scale + added.astype(np.uint64) * factor).astype(dtype))
        exact = sums.astype(dtype).astype(object) * Fraction(self.scale) + added.astype(object) * Fraction(weight)
        whole = [math.trunc(each) % 2**64 for each in exact.ravel()]
        return Block(np.array(whole, np.uint64).reshape(sums.shape).astype(dtype))


def _is_finite(x: Array) -> bool:
    return all(each_box(x.shape, lambda box: np.isfinite(within(x, box)).all(), coarse=True))


def _sign(x: Array) -> Array:
    return np.asarray(np.nan_to_num(np.sign(x)))


class _Floats:
    def __init__(self, op: SumOfProducts) -> None:
        self._op, self._precision = op, Precision.of(op.node, op.outputs[0].dtype)
        self._is_finite = [_is_finite(each.numpy()) for each in op.factors]
        self._cleaned: Prepare = np.asarray if all(self._is_finite) else finite_or_zero

    def block(self, box: Box, bounded: bool) -> Block:
        op, precision = self._op, self._precision
        weight, added = op.addend.weight if op.addend else 0.0, op.added(box).astype(np.float64)
        # As in BLAS, a weight of zero leaves the addend unread.
        weighted = added * weight if weight else np.zeros(())
        sums = within(op.total("values", self._cleaned), box)
        values = sums
        skips_padding = op.is_padded and not self._is_finite[1] and op.node.reads(PADDING_SKIPPED)
        if not all(self._is_finite):
            values = sums + self._non_finite(box, skips_padding)
        block = Block(np.asarray((values if op.scale == 1 else values * op.scale) + weighted))
        if not bounded:
            return block

        magnitudes = within(op.total("magnitudes", lambda x: np.abs(self._cleaned(x))), box)
        # What a partial result can reach, and how far later factors can magnify its underflow.
        reach, gain = magnitudes, np.asarray(op.terms)
        if op.is_staged:
            reach = gain = within(op.total("gains", lambda x: np.maximum(np.abs(finite_or_zero(x)), 1)), box)
        size = magnitudes * abs(op.scale) + np.abs(finite_or_zero(weighted))
        # Besides the sum: one rounding for each factor, the scale and the addend's weight.
        share = precision.sum_error(op.terms + 1) + (len(op.factors) + 2) * precision.roundoff
        block.bound = size * share + (2 * len(op.factors) * gain * max(abs(op.scale), 1) + 2) * precision.underflow
        if tiny := precision.flushed_below:
            kept = within(
                op.total("normal", lambda x: np.abs(finite_or_zero(x)) * (np.abs(finite_or_zero(x)) >= tiny)), box
            )
            block.bound += np.abs(magnitudes - kept) * abs(op.scale) + tiny * abs(weight)

        exposed = ~(np.maximum(reach, size) * (1 + share) < precision.largest)
        exposed |= ~np.isfinite(block.values) | ~np.isfinite(added)
        spreads = exposed.any() and op.node.reads(NON_FINITE_SPREADS)
        if spreads or skips_padding:
            # An implementation may skip the padding on some sides only.
            padded = np.isnan(self._non_finite(box, False)) if skips_padding else False
            block.also_right = lambda actual: (exposed & spreads & ~np.isfinite(actual)) | (padded & np.isnan(actual))
        return block

    def _non_finite(self, box: Box, skips_padding: bool) -> Array:
        """What the products that are not finite add up to: 0, an infinity or NaN.

        They are counted, because a BLAS may skip a zero that meets an infinity.
        """

        def count(name: str, of_all: Prepare) -> Array:
            everything = self._op.total(name, of_all, skips_padding)
            finite = self._op.total(f"finite {name}", lambda x: of_all(x) * np.isfinite(x), skips_padding)
            return np.asarray(within(everything, box) - within(finite, box))

        products, balance = count("products", np.ones_like), count("signs", _sign)
        # Only infinities of one sign leave the balance as large as the count.
        return np.where(products == 0, 0, np.where(np.abs(balance) == products, balance * np.inf, np.nan))

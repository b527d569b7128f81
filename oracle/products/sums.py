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
from oracle.boxes import Box, within
from oracle.node import Node
from oracle.operator import Operator
from oracle.precision import Precision
from oracle.readings import NON_FINITE_SPREADS, Reading
from oracle.windows import NEGATIVE_PADS

PADDING_SKIPPED = Reading("padding_skipped", "a NaN or infinite weight is not multiplied by the zeros of the padding")
Prepare = Callable[[Array], Array]
"""Maps a factor's elements, one by one, to the numbers that are multiplied."""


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
    def contract(self, factors: list[Array], padding: float) -> Array:
        """The sums in the output's shape, with `padding` as the elements outside the first factor."""

    def under(self, readings: frozenset[Reading]) -> Operator:
        other = super().under(readings)
        assert isinstance(other, SumOfProducts)
        # No other reading changes which products there are.
        if NEGATIVE_PADS not in readings:
            other._totals, other._lock = self._totals, self._lock
        return other

    def total(self, name: str, prepare: Prepare, skips_padding: bool = False) -> Array:
        """`contract` of the prepared factors. It is computed whole and once, which leaves the threads to BLAS."""
        with self._lock, np.errstate(all="ignore"):
            if (name, skips_padding) not in self._totals:
                wide = np.float64 if is_float(self.outputs[0].dtype) else np.uint64
                factors = [np.asarray(prepare(each.numpy().astype(wide))) for each in self.factors]
                padding = 0 if skips_padding else prepare(np.zeros(1, wide))[0]
                self._totals[name, skips_padding] = np.asarray(self.contract(factors, padding))
            return self._totals[name, skips_padding]

    def added(self, box: Box) -> Array:
        """The addend's elements, not yet weighted."""
        if self.addend is None:
            return np.zeros((), self.outputs[0].dtype if not is_float(self.outputs[0].dtype) else float)
        shaped = self.node.input(self.addend.position).numpy().reshape(self.addend.shape)
        return within(np.broadcast_to(shaped, self.outputs[0].shape), box)

    def answers(self) -> list[Answer]:
        (output,) = self.outputs
        return [Answer(output, _Floats(self).block if is_float(output.dtype) else self._integers)]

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


def _finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0)


def _sign(x: Array) -> Array:
    return np.asarray(np.nan_to_num(np.sign(x)))


class _Floats:
    def __init__(self, op: SumOfProducts) -> None:
        self._op, self._precision = op, Precision.of(op.node, op.outputs[0].dtype)
        self._is_finite = [bool(np.isfinite(each.numpy()).all()) for each in op.factors]
        self._cleaned: Prepare = np.asarray if all(self._is_finite) else _finite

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
        block = Block(np.asarray(values * op.scale + weighted))
        if not bounded:
            return block

        magnitudes = within(op.total("magnitudes", lambda x: np.abs(self._cleaned(x))), box)
        # What a partial result can reach, and how far later factors can magnify its underflow.
        reach, gain = magnitudes, np.asarray(op.terms)
        if op.is_staged:
            reach = gain = within(op.total("gains", lambda x: np.maximum(np.abs(_finite(x)), 1)), box)
        size = magnitudes * abs(op.scale) + np.abs(_finite(weighted))
        # Besides the sum: one rounding for each factor, the scale and the addend's weight.
        share = precision.sum_error(op.terms + 1) + (len(op.factors) + 2) * precision.roundoff
        block.bound = size * share + (2 * len(op.factors) * gain * max(abs(op.scale), 1) + 2) * precision.underflow
        if tiny := precision.flushed_below:
            kept = within(op.total("normal", lambda x: np.abs(_finite(x)) * (np.abs(_finite(x)) >= tiny)), box)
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

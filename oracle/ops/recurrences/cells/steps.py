"""One step of each kind of cell, as its formula on Estimates. Operands end in the axes [batch, feature]."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero, rounded
from opverify.oracle.bounds.sums import norm_from, spread
from opverify.oracle.ops.recurrences.carried import leaning_share, through_sums
from opverify.oracle.ops.recurrences.cells.activations import Activation
from opverify.oracle.ops.recurrences.cells.matrix import Matrix
from opverify.types.dtypes import Array

States = list[Estimate]
"""The hidden state, and for LSTM the cell state."""


@dataclass(frozen=True)
class Weights:
    """x @ matrix + bias, which is a part of the gates' sums."""

    matrix: Matrix
    bias: Array
    terms: int
    """Of the whole sums. One running total may take them all, so this part can be rounded that often."""
    encode: Callable[[Estimate], Estimate] | None = None
    """What is done to x first."""

    def columns(self, cut: slice) -> "Weights":
        return replace(self, matrix=self.matrix.cut(cut), bias=self.bias[cut])

    def __call__(self, x: Estimate) -> Estimate:
        if self.encode:
            x = self.encode(x)
        precision, products = x.precision, self.matrix.times(x.value)
        total = products + self.bias
        if not precision.tracks_errors:
            return Estimate(precision, total)
        norm = norm_from(
            self.matrix.squares_times(np.square(x.value)), lambda: self.matrix.times(np.abs(x.value), np.abs)
        )
        furthest = np.abs(products) + np.abs(self.bias)

        def if_flushed(weights: Array) -> Array:
            return np.asarray(np.abs(weights) * (np.abs(weights) < precision.flushed_below))

        def own() -> Array:
            leaning = leaning_share(precision, self.terms) * (furthest + norm)
            error = spread(precision, furthest, norm, self.terms, roundings=1) + leaning
            if precision.flushed_below:
                error += self.matrix.times(np.abs(x.value), if_flushed) + precision.flushed_below
            return np.asarray(error + self.terms * precision.underflow)

        def inherited() -> Array:
            squares = np.square(finite_or_zero(np.broadcast_to(x.error, x.value.shape)))
            return finite_or_zero(through_sums(products, norm, np.sqrt(self.matrix.squares_times(squares))))

        result = rounded([Estimate(precision, total)], total, own)
        if x.overflows is not False:
            # An overflow in x spoils every gate of its row.
            rows = np.broadcast_to(x.overflows, x.value.shape).any(-1, keepdims=True)
            result = replace(result, overflows=np.asarray(result.overflows | rows))
        return result if x.is_exact else result.off_by(inherited)


def split(gates: Estimate, count: int) -> list[Estimate]:
    width = gates.value.shape[-1] // count

    def part(start: int) -> Estimate:
        return gates.rearranged(lambda whole: whole[..., start : start + width])

    return [part(number * width) for number in range(count)]


@dataclass(frozen=True)
class Cell(ABC):
    """A step is `finish(mix(w(x), h), others)`, so that all steps can be mixed at once if every h is known."""

    w: Weights
    r: Weights
    activations: Sequence[Activation]

    def mix(self, from_input: Estimate, h: Estimate) -> Estimate:
        return from_input + self.r(h)

    @abstractmethod
    def finish(self, mixed: Estimate, others: States) -> States:
        """The new states. `others` are the old ones beside h."""


class PlainCell(Cell):
    def finish(self, mixed: Estimate, others: States) -> States:
        return [self.activations[0](mixed)]


@dataclass(frozen=True)
class GruCell(Cell):
    linear_before_reset: bool

    def mix(self, from_input: Estimate, h: Estimate) -> Estimate:
        f, g = self.activations
        update, reset, new = split(from_input, 3)
        to_update, to_reset, to_new = self._by_gate
        update, reset = f(update + to_update(h)), f(reset + to_reset(h))
        new = g(new + (reset * to_new(h) if self.linear_before_reset else to_new(reset * h)))
        # Kernels also write this as new + update * (h - new), which rounds at the size of h - new.
        blend = (1 - update) * new + update * h
        return blend.off_by(lambda: 2 * h.precision.ulp * finite_or_zero(np.abs(update.value * new.value)))

    def finish(self, mixed: Estimate, others: States) -> States:
        return [mixed]

    @cached_property
    def _by_gate(self) -> list[Weights]:
        hidden = self.r.matrix.rows
        return [self.r.columns(slice(gate * hidden, (gate + 1) * hidden)) for gate in range(3)]


@dataclass(frozen=True)
class LstmCell(Cell):
    peepholes: Array | None
    """A row each for the input, output and forget gates."""
    couples_gates: bool

    def finish(self, mixed: Estimate, others: States) -> States:
        (c,), (f, g, h) = others, self.activations
        to_input, to_output, to_forget, new = split(mixed, 4)

        def gate(total: Estimate, number: int, cell: Estimate) -> Estimate:
            if self.peepholes is None:
                return f(total)
            return f(total + cell * Estimate.read(cell.precision, self.peepholes[number]))

        admitted = gate(to_input, 0, c)
        kept = 1 - admitted if self.couples_gates else gate(to_forget, 2, c)
        c = kept * c + admitted * g(new)
        return [gate(to_output, 1, c) * h(c), c]

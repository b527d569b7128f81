"""Adds a sum's real terms in the working precision, in several natural orders, to see what its roundings lose."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from hashlib import sha256

import numpy as np

from opverify.oracle.bounds.loops import power_of_two_below
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.jit import compiled
from opverify.oracle.core.readings import SINGLE_ACCUMULATOR
from opverify.types.dtypes import Array, float_info

LANES = (2, 3, 4, 8, 16, 32, 64, 128, 256)
"""A kernel may keep so many running totals, and give every n-th term to the same one."""
_BLOCKS = (4, 32)
"""Or it may add up so many neighbouring terms before they join the total."""
_ODD_FACTORS = (math.pi / 4, math.e / 5, math.sqrt(5) / 3.4)
"""Stand for whatever factor an implementation applies to each term, which changes how the terms round."""
_SCATTER_REACH = 2
"""Roundings that merely scatter stay within this many roundoffs of `Losses.scatter`."""
_LONGEST_CHAIN, _LONGEST_DIRECTED_CHAIN = 1 << 18, 1 << 16
"""A longer running total can lose enough to hide a fault, so its full loss needs the reading SINGLE_ACCUMULATOR."""
_WORTH_KEEPING = 256
"""The losses of sums with so many terms take little memory beside those."""


@dataclass(frozen=True)
class Losses:
    """What the roundings of some sums can lose. Each array has an element for each sum."""

    scatter: Array
    """The root of the sum of the squared partial sums. Times a roundoff, it is how far unrelated roundings stray."""
    nearest: Array
    """The most that the total is ever off when it rounds to nearest."""
    directed: Array
    """What it loses when it always rounds up, or always down."""

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.scatter, self.nearest, self.directed

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.arrays)

    def worse(self, other: "Losses") -> "Losses":
        return Losses(*map(np.maximum, self.arrays, other.arrays))


def replay(terms: Array, precision: Precision, may_be_scaled: bool) -> Losses:
    """The worst losses of all the orders tried. The last axis of `terms` counts the sums; the others are summed.

    `may_be_scaled`: an implementation may multiply each term by some factor before adding it.
    """
    terms, node = np.ascontiguousarray(terms), precision.node
    compute = partial(_replay, terms, precision, may_be_scaled)
    if terms.size < _WORTH_KEEPING * terms.shape[-1]:
        return compute()
    # Each way of rounding and each pass over an output ask again, and a digest takes a tenth of a replay's time.
    key = sha256(terms.data).digest(), terms.shape, precision.dtype, may_be_scaled, SINGLE_ACCUMULATOR in node.readings
    losses: Losses = node.replays.get(key, compute)
    return losses


def _replay(terms: Array, precision: Precision, may_be_scaled: bool) -> Losses:
    terms = np.nan_to_num(terms, posinf=0, neginf=0)
    summed_axes = tuple(range(terms.ndim - 1))
    # Scale each sum so that the squares of its partial sums stay within float64. A power of two changes no rounding.
    _, exponents = np.frexp(np.abs(terms).max(summed_axes, initial=0))
    unit = np.ldexp(1.0, exponents - 1)
    terms = terms / unit
    sums = terms.shape[-1]
    nestings = [terms.reshape(-1, sums)]
    # With several summed axes, as a convolution's channels and taps, the first may also be the innermost loop.
    long_axes = [axis for axis in summed_axes if terms.shape[axis] > 1]
    if len(long_axes) > 1:
        nestings.append(np.moveaxis(terms, long_axes[0], -2).reshape(-1, sums))
    worst = reduce(Losses.worse, (each for nesting in nestings for each in _orders(nesting, precision, may_be_scaled)))
    nearest = worst.nearest
    if may_be_scaled:
        # Terms that lean may lean further under a factor that was not tried, though never past half an ulp each.
        leans = nearest > _SCATTER_REACH * precision.roundoff * worst.scatter
        nearest = np.where(leans, np.clip(worst.directed / 2, nearest, 2 * nearest), nearest)
    return Losses(worst.scatter * unit, nearest * unit, worst.directed * unit)


def replay_prefixes(terms: Array, precision: Precision) -> Losses:
    """For every prefix of `terms`, which has the axes [outer, step, inner], added in order."""
    history = np.empty((4, *terms.shape))
    _add_with_rounding(np.nan_to_num(terms, posinf=0, neginf=0), float(float_info(precision.dtype).eps), history)
    _, squares, nearest, directed = history
    steps = np.arange(1, terms.shape[1] + 1)[:, None]
    return _within_chain_limits(np.sqrt(squares), nearest, directed, steps, precision)


def _orders(terms: Array, precision: Precision, may_be_scaled: bool) -> Iterator[Losses]:
    """The losses of adding forwards, backwards, scaled, in lanes and in blocks. `terms` has the axes [term, sum]."""
    count, sums = terms.shape
    yield _in_two_levels(terms[None], sums, precision)
    yield _in_two_levels(terms[None, ::-1], sums, precision)
    for factor in _ODD_FACTORS if may_be_scaled else ():
        scaled = _in_two_levels(terms[None] * factor, sums, precision)
        yield Losses(scaled.scatter / factor, scaled.nearest / factor, scaled.directed / factor)
    widths = [width for width in LANES if width < count]
    with_zeros = np.pad(terms, [(0, max(widths, default=0)), (0, 0)])
    for width in widths:
        padded = with_zeros[: math.ceil(count / width) * width]
        yield _in_two_levels(padded.reshape(1, -1, width * sums), sums, precision)
        if width in _BLOCKS:
            yield _in_two_levels(padded.reshape(-1, width, sums), sums, precision)


def _in_two_levels(terms: Array, sums: int, precision: Precision) -> Losses:
    """Adds along the middle axis, and then adds up each sum's partial totals."""
    totals, first = _chains(terms, sums, precision)
    _, second = _chains(totals[None], sums, precision)
    return Losses(
        np.hypot(first.scatter, second.scatter), first.nearest + second.nearest, first.directed + second.directed
    )


def _chains(terms: Array, sums: int, precision: Precision) -> tuple[Array, Losses]:
    """Adds along the middle axis. A sum may have several such chains: returns their totals, and their joint losses."""
    outer, steps, inner = terms.shape
    ends = np.zeros((4, outer, 1, inner))
    _add_with_rounding(np.ascontiguousarray(terms), float(float_info(precision.dtype).eps), ends)
    totals, squares, nearest, directed = ends.reshape(4, -1, sums)
    # The chains' losses may cancel, so add them up with their signs, plus the worst drift within any one chain.
    exact = terms.sum(1).reshape(-1, sums)
    drift = np.abs(np.cumsum(totals - exact, 0)).max(0, initial=0) + nearest.max(0, initial=0)
    drift = np.minimum(drift, nearest.sum(0))
    return totals, _within_chain_limits(np.sqrt(squares.sum(0)), drift, directed.sum(0), np.array(steps), precision)


def _within_chain_limits(scatter: Array, nearest: Array, directed: Array, steps: Array, precision: Precision) -> Losses:
    """Cuts the losses of a chain that is too long down to those of the longest one allowed by default."""
    if steps.max(initial=0) <= _LONGEST_DIRECTED_CHAIN or precision.node.reads(SINGLE_ACCUMULATOR):
        return Losses(scatter, nearest, directed)
    nearest_share = np.minimum(_LONGEST_CHAIN / steps, 1)
    directed_share = np.minimum(_LONGEST_DIRECTED_CHAIN / steps, 1)
    return Losses(scatter, nearest * nearest_share, directed * directed_share)


@compiled
def _add_with_rounding(terms: Array, epsilon: float, results: Array) -> None:
    """Adds along the middle axis of `terms`, rounding each partial sum to nearest at a relative step of `epsilon`.

    `results` gets the total, the sum of squared partial sums, the largest drift, and the loss of directed rounding:
    after every step if it has room for them, else after the last.
    """
    outer, steps, inner = terms.shape
    # Adding and taking away this multiple of a value's power of two rounds it. float64 needs no such help.
    shifter = 1.5 * 2.0**52 * epsilon if epsilon > 2.0**-52 else 0.0
    state = np.empty((6, inner))
    total, squares, drift, worst, up, down = state[0], state[1], state[2], state[3], state[4], state[5]
    for block in range(outer):
        state[:] = 0
        for step in range(steps):
            row = terms[block, step]
            for i in range(inner):
                before, term = total[i], row[i]
                added = before + term
                # Knuth's two-sum gives what float64 itself has lost.
                taken = added - before
                residue = (before - (added - taken)) + (term - taken)
                power = power_of_two_below(added)
                total[i] = (added + shifter * power) - shifter * power
                loss = (total[i] - added) - residue
                squares[i] += added * added if term != 0 else 0.0
                drift[i] += loss
                worst[i] = max(worst[i], abs(drift[i]))
                # Where nearest went the other way, rounding up or down ends one ulp further on.
                up[i] += loss + (epsilon * power if loss < 0 else 0.0)
                down[i] += (epsilon * power if loss > 0 else 0.0) - loss
            if step == steps - 1 or results.shape[2] > 1:
                slot = min(step, results.shape[2] - 1)
                for i in range(inner):
                    results[0, block, slot, i], results[1, block, slot, i] = total[i], squares[i]
                    results[2, block, slot, i], results[3, block, slot, i] = worst[i], max(up[i], down[i])

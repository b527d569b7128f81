"""The ways in which adding up goes wrong, for every operator that has a sum inside."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.formula import Explanation, Predict, row_sums
from opverify.oracle.judging.diagnosis.miscounts import MARGIN_BITS, Miscount, ObservedSums, miscounts
from opverify.oracle.judging.diagnosis.scanning import rounding_error
from opverify.types.dtypes import Array, Shape, float_info, is_float

Add = Callable[[Array, Array], Array]
"""Gives the totals of rows of terms. It is also told the totals that the candidate seems to have found."""
TILE_WIDTHS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
"""The usual widths of vectors and tiles."""
FEWEST_FOR_A_FIT = 3
"""One constant can be fitted to any one row, and by luck to two."""
_LANES = (1, 4, 32, 64, 256)
"""The numbers of running totals that are tried."""
_LARGEST_FLOAT16 = 65504
_STALLED_SHARE = 0.05
"""A total that falls short by more than this share has stalled."""
_FLOAT16_SPREADS = 4
"""How far adding in float16 can stray, in units of a random walk's usual reach."""


@dataclass(frozen=True)
class Summation:
    """One wrong way to add up."""

    cause: str
    detail: str
    add: Add
    is_proven: bool = True

    def explaining(self, predict: Predict, where: str = "") -> Explanation:
        """`predict` gives the operator's results with this way of adding, and `where` says in which of its sums."""
        detail = f"in {where}, {self.detail}" if where else self.detail
        return Explanation(self.cause, detail, predict, is_proven=self.is_proven)


def add_rightly(terms: Array, observed: Array) -> Array:
    return row_sums(terms)


def faulty_summations(sums: ObservedSums, shape: Shape, dtype: str) -> Iterator[Summation]:
    """The wrong ways of adding that could have given the totals. The terms of one sum have `shape`."""
    yield from map(miscounting, miscounts(sums, shape))
    yield from accumulator_faults(sums, dtype)


def miscounting(miscount: Miscount) -> Summation:
    counted = miscount.weights > 0

    def add(terms: Array, observed: Array) -> Array:
        return row_sums(terms[:, counted] * miscount.weights[counted])

    return Summation(miscount.cause, miscount.detail, add, miscount.is_proven)


def paddings(length: int) -> Iterator[tuple[int, str]]:
    """Each number of elements that would fill up the last vector or tile, with words that describe them."""
    # Of several widths that need the same padding, the narrowest is named.
    widths = {-length % width: width for width in reversed(TILE_WIDTHS) if length % width}
    for count, width in sorted(widths.items()):
        yield count, f"the {count} that fill {length:,} elements up to a multiple of {width}"


def wrong_divisors(length: int, shape: Shape, seen: Array) -> Iterator[tuple[int, bool]]:
    """What a sum of `length` terms may have been divided by, and whether that was fitted to the divisors `seen`."""
    length_in_float16 = int(np.float16(min(length, _LARGEST_FLOAT16)))
    padded_lengths = [length + count for count, _ in paddings(length)]
    usual = {1, length - 1, length, length + 1, *shape, length_in_float16, *padded_lengths}
    for divisor in sorted(usual - {0}):
        yield divisor, False
    seen = np.unique(seen[np.isfinite(seen)])
    if seen.size >= FEWEST_FOR_A_FIT:
        fitted = round(float(np.median(seen)))
        if fitted > 0 and fitted not in usual:
            yield fitted, True


def accumulator_faults(sums: ObservedSums, dtype: str) -> Iterator[Summation]:
    """The faults of a running total that is too narrow: it overflows, stalls or rounds to float16."""
    if not is_float(dtype):
        return
    if not np.isfinite(sums.observed).all():
        largest = float(float_info(dtype).max)
        detail = f"a term or a partial sum overflows {dtype}, which ends at {largest:.5g}"
        yield Summation("overflow", detail, partial(_overflowing, largest))
    # Rounding a lone term or only the total is no fault of the accumulator.
    rounded = _in_float16(row_sums(sums.terms))
    if sums.terms.shape[1] < 2 or (np.abs(rounded - sums.observed) <= sums.precision).all():
        return
    stalls, telling = _stalls(sums), sums.telling()
    for lanes in (each for each in _LANES if each < sums.terms.shape[1]):
        holder = "a running total" if lanes == 1 else f"each of {lanes} running totals"
        replay = partial(_float16_lanes, lanes)
        if stalls:
            detail = f"{holder} is kept in float16, and grows until further terms are rounded away"
            yield Summation("stalled_total", detail, replay)
        elif telling.known_bits >= MARGIN_BITS or (dtype != "float16" and np.isinf(sums.observed).any()):
            yield Summation("float16_accumulator", f"{holder} is kept in float16", replay)
    if _float16_evidence_bits(telling) >= 2 * MARGIN_BITS:
        detail = "the totals are float16 numbers, as far off as adding in float16 leaves them"
        yield Summation("float16_accumulator", detail, _any_float16_order)


def _in_float16(values: Array) -> Array:
    return values.astype(np.float16).astype(np.float64)


def _overflowing(largest: float, terms: Array, observed: Array) -> Array:
    """The observed total where an overflow beyond `largest` could give it, and the right one elsewhere."""
    partial_sums = np.cumsum(terms, 1)
    rises = np.maximum(partial_sums, terms).max(1, keepdims=True) > largest
    falls = np.minimum(partial_sums, terms).min(1, keepdims=True) < -largest
    is_explained = (np.isposinf(observed) & rises) | (np.isneginf(observed) & falls)
    is_explained |= np.isnan(observed) & rises & falls
    return np.where(is_explained, observed, partial_sums[:, -1:])


def _float16_lanes(lanes: int, terms: Array, observed: Array) -> Array:
    """Adds in `lanes` float16 totals. Lane n takes every `lanes`-th term from term n on."""
    padded = np.pad(terms.astype(np.float16), [(0, 0), (0, -terms.shape[1] % lanes)])
    totals = np.add.accumulate(padded.reshape(len(terms), -1, lanes), axis=1)[:, -1]
    return row_sums(totals.astype(np.float64))


def _stalls(sums: ObservedSums) -> bool:
    """Whether some total falls well short although its terms hardly cancel."""
    totals = np.abs(row_sums(sums.terms))
    hardly_cancel = totals > row_sums(np.abs(sums.terms)) / 2
    return bool((hardly_cancel & (np.abs(sums.observed) < totals * (1 - _STALLED_SHARE))).any())


def _any_float16_order(terms: Array, observed: Array) -> Array:
    """The float16 nearest to the observed total, if some order of adding could well give it."""
    partial_sums = np.cumsum(terms, 1)
    losses = rounding_error(partial_sums, "float16") + rounding_error(terms, "float16")
    is_near = np.abs(observed - partial_sums[:, -1:]) <= _FLOAT16_SPREADS * np.sqrt(row_sums(losses**2))
    return np.where(is_near, _in_float16(observed), partial_sums[:, -1:])


def _float16_evidence_bits(sums: ObservedSums) -> float:
    """The evidence, in bits, that the totals were float16 numbers.

    Totals that are known to no more digits than that give none, and nor do sums of small integers.
    """
    known_to = np.maximum(sums.precision, np.abs(sums.observed - _in_float16(sums.observed)))
    bits = np.log2(np.maximum(rounding_error(sums.observed, "float16") / known_to, 1))
    return float(bits[(sums.grain == 0) & (sums.observed[:, 0] != 0)].sum())

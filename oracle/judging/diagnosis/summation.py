"""The ways in which adding up goes wrong, for every operator that has a sum inside."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.formula import Explanation, Predict, row_sums
from opverify.oracle.judging.diagnosis.miscounts import MARGIN_BITS, Miscount, Sums, miscounts
from opverify.oracle.judging.diagnosis.scanning import rounding_error
from opverify.types.dtypes import Array, Shape, float_info, is_float

Add = Callable[[Array, Array], Array]
"""Gives the totals of rows of terms. It is also told the totals that the candidate seems to have found."""
_LANES = (1, 4, 32, 64, 256)
_PADDED_WIDTHS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
FEWEST_FOR_A_FIT = 3
"""One constant can be fitted to any one row, and by luck to two."""
_LARGEST_FLOAT16 = 65504
_STALLED_SHARE = 0.05
_FLOAT16_SPREADS = 4


@dataclass(frozen=True)
class Summation:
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


def faulty_summations(sums: Sums, shape: Shape, dtype: str) -> Iterator[Summation]:
    yield from map(miscounting, miscounts(sums, shape))
    yield from accumulator_faults(sums, dtype)


def miscounting(miscount: Miscount) -> Summation:
    counted = miscount.weights > 0

    def add(terms: Array, observed: Array) -> Array:
        return row_sums(terms[:, counted] * miscount.weights[counted])

    return Summation(miscount.cause, miscount.detail, add, miscount.is_proven)


def paddings(length: int) -> Iterator[tuple[int, str]]:
    """How many elements fill up the last vector or tile, for each width that gives another number."""
    widths = {-length % width: width for width in reversed(_PADDED_WIDTHS) if length % width}
    for count, width in sorted(widths.items()):
        yield count, f"the {count} that fill {length:,} elements up to a multiple of {width}"


def wrong_divisors(length: int, shape: Shape, seen: Array) -> Iterator[tuple[int, bool]]:
    """What a sum of `length` terms may be divided by, and whether that is only read off the divisors `seen`."""
    usual = {
        1,
        length - 1,
        length,
        length + 1,
        *shape,
        int(np.float16(min(length, _LARGEST_FLOAT16))),
        *(length + count for count, _ in paddings(length)),
    }
    for divisor in sorted(usual - {0}):
        yield divisor, False
    seen = np.unique(seen[np.isfinite(seen)])
    if seen.size >= FEWEST_FOR_A_FIT and (fitted := round(float(np.median(seen)))) > 0 and fitted not in usual:
        yield fitted, True


def accumulator_faults(sums: Sums, dtype: str) -> Iterator[Summation]:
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
        replay = partial(_replayed, lanes)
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
    partial_sums = np.cumsum(terms, 1)
    rises = np.maximum(partial_sums, terms).max(1, keepdims=True) > largest
    falls = np.minimum(partial_sums, terms).min(1, keepdims=True) < -largest
    overflows = np.where(np.isnan(observed), rises & falls, np.isinf(observed) & np.where(observed > 0, rises, falls))
    return np.where(overflows, observed, partial_sums[:, -1:])


def _replayed(lanes: int, terms: Array, observed: Array) -> Array:
    """Lane n adds up every `lanes`-th term from n on."""
    padded = np.pad(terms.astype(np.float16), [(0, 0), (0, -terms.shape[1] % lanes)])
    totals = np.add.accumulate(padded.reshape(len(terms), -1, lanes), axis=1)[:, -1]
    return row_sums(totals.astype(np.float64))


def _stalls(sums: Sums) -> bool:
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


def _float16_evidence_bits(sums: Sums) -> float:
    """How much it says that totals are float16 numbers: nothing if they are known no better, or are small integers."""
    known_to = np.maximum(sums.precision, np.abs(sums.observed - _in_float16(sums.observed)))
    bits = np.log2(np.maximum(rounding_error(sums.observed, "float16") / known_to, 1))
    return float(bits[(sums.grain == 0) & (sums.observed[:, 0] != 0)].sum())

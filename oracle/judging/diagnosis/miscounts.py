"""Finds which terms of a sum were dropped or doubled, from what is missing in some of the totals.

Any total is near the sum of some of its terms. A set of terms therefore counts as found only if the digits that it
predicts outweigh, by a margin, the bits that it took to pick it from the sets of its kind.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.judging.diagnosis.trial import UNEXPLAINED_SHARE
from opverify.types.dtypes import Array, Shape

MARGIN_BITS = 8
"""The margin by which a finding counts as proven."""
WIDTHS = [1 << power for power in range(1, 17)]
"""Of vectors, subgroups, workgroups and tiles."""
_LONGEST_PERIOD = 1 << 14
_MOST_SCATTERED = 8
"""Single terms that are miscounted without any pattern."""
_RIVAL_BITS = 3
"""A guess within this many bits of the best one is reported beside it."""
_MOST_RIVALS = 3
_COARSE = 2.0**-13
"""A total that is known to no better than this share of itself has been rounded to 16 bits."""
_MOST_EXACT_STEPS = 2048
"""float16 holds every multiple of a power of two up to this one."""
_DROPPED, _DOUBLED = -1, 1
"""As values of `_Guess.extra`."""


@dataclass
class ObservedSums:
    """Rows of terms, the totals that the candidate seems to have found for them, and how well those are known."""

    terms: Array
    observed: Array
    precision: Array

    def joined(self, other: "ObservedSums") -> "ObservedSums":
        pairs = ((self.terms, other.terms), (self.observed, other.observed), (self.precision, other.precision))
        return ObservedSums(*map(np.concatenate, pairs))

    def telling(self) -> "ObservedSums":
        """Without the rows that are not finite, and those that repeat another."""
        fingerprints = self.terms @ _random_direction(self.terms.shape[1])
        usable = np.flatnonzero(np.isfinite(fingerprints) & np.isfinite(self.observed + self.precision)[:, 0])
        kept = usable[np.unique(fingerprints[usable].astype(np.float32), return_index=True)[1]]
        return ObservedSums(self.terms[kept], self.observed[kept], self.precision[kept])

    @cached_property
    def residual(self) -> Array:
        """For each row, the observed total less the right one."""
        return np.asarray(self.observed[:, 0] - self.terms.sum(1))

    @cached_property
    def may_lean(self) -> Array:
        """Which totals are 16-bit ones, whose roundings can pass for a miscount. Few whole numbers do not round."""
        is_binary = np.frexp(self.grain)[0] == 0.5
        is_exact = is_binary & (np.abs(self.terms).sum(1) <= _MOST_EXACT_STEPS * self.grain)
        is_exact &= self.terms.min(1) < self.terms.max(1)
        return np.asarray((self.precision[:, 0] > _COARSE * np.abs(self.terms.sum(1))) & ~is_exact)

    @cached_property
    def independence(self) -> float:
        """The share of the rows that count as separate witnesses. Rows that are alike round alike."""
        rows = self.terms[self.may_lean]
        rows = rows - rows.mean(1, keepdims=True)
        rows = np.nan_to_num(rows / np.linalg.norm(rows, axis=1, keepdims=True))
        overlap = float(np.square(rows @ rows.T).sum())
        return min(len(rows) / overlap, 1) if overlap else 1.0

    @cached_property
    def surprise(self) -> Array:
        """The part of each residual that leaning roundings do not explain. Those would move all totals by one share."""
        totals, residual, may_lean = self.terms.sum(1), self.residual, self.may_lean
        left = np.abs(residual)
        for trend in (totals, np.abs(self.terms).sum(1)):
            share = np.nan_to_num(residual[may_lean] @ trend[may_lean] / (trend[may_lean] @ trend[may_lean]))
            left = np.where(may_lean, np.minimum(left, np.abs(residual - share * trend)), left)
        return left

    @property
    def known_bits(self) -> float:
        """How many leading bits of the residuals are known, in all."""
        known_to = np.maximum(self.precision[:, 0], self.grain / 2)
        return float(np.log2(np.maximum(np.abs(self.residual) / known_to, 1)).sum())

    @cached_property
    def grain(self) -> Array:
        """For each row, the step of which all terms are multiples, or 0 if there is none.

        Different sets of such terms often have the same sum, so digits below the step are no evidence.
        """
        magnitudes = np.abs(self.terms)
        smallest = magnitudes.min(1, where=magnitudes > 0, initial=np.inf)
        steps = magnitudes / smallest[:, None]
        return np.where((steps == np.rint(steps)).all(1) & np.isfinite(smallest), smallest, 0)


@dataclass(frozen=True)
class Miscount:
    cause: str
    detail: str
    weights: Array
    """How often each term is counted."""
    is_proven: bool
    """False if it fits the totals, but so few digits of them that it may be by chance."""


@dataclass(frozen=True)
class _Guess:
    marked: Array
    extra: int
    """How much more often than once the marked terms are counted."""
    words: str
    cost_bits: float
    """The information that it took to pick this guess from those of its kind."""


def miscounts(sums: ObservedSums, shape: Shape) -> list[Miscount]:
    """The simplest accounts of the totals. The terms of one sum have `shape` before they are flattened."""
    sums, shape = sums.telling(), tuple(length for length in shape if length > 1)
    if not (shape and sums.residual.any()):
        return []
    # A guess's surplus is the bits that it predicts, less those that it cost.
    scored = [(_evidence_bits(sums, guess) - guess.cost_bits, guess) for guess in _guesses(sums, shape)]
    scored.sort(key=lambda each: -each[0])
    best_surplus = scored[0][0] if scored else 0
    found: dict[bytes, Miscount] = {}
    for surplus, guess in scored:
        if surplus > max(0, best_surplus - _RIVAL_BITS):
            miscount = _miscount(guess, is_proven=surplus >= MARGIN_BITS)
            # Of several guesses that mark the same terms, the best is kept.
            found.setdefault(miscount.weights.tobytes(), miscount)
    return list(found.values())[:_MOST_RIVALS]


def _miscount(guess: _Guess, is_proven: bool) -> Miscount:
    weights = 1.0 + guess.extra * guess.marked
    if guess.extra == _DROPPED:
        cause, verb = "terms_dropped", "leave out"
    else:
        cause, verb = "terms_doubled", "count twice"
    return Miscount(cause, f"sums of {weights.size:,} terms {verb} {guess.words}", weights, is_proven)


def usual_ranges(length: int) -> list[tuple[int, int]]:
    """What loops commonly miss: an end, the tail after whole vectors, all after the first tile, the last tile."""
    ranges = [(length - 1, length), (0, 1), (length // 2, length)]
    for width in WIDTHS:
        if width < length:
            last_tile = length % width or width
            ranges += [(length - last_tile, length), (width, length)]
    return [(start, stop) for start, stop in dict.fromkeys(ranges) if 0 < stop - start < length]


def range_words(start: int, stop: int, length: int, noun: str = "term") -> str:
    """Describes the items from `start` up to `stop`, among `length`."""
    count = stop - start
    if count == 1:
        if stop == length:
            return "the last one"
        return "the first one" if start == 0 else f"{noun} {start:,}"
    if count > 1 and stop == length:
        words = f"the last {count:,}, from {noun} {start:,} on"
        widths = [width for width in WIDTHS if length % width == count]
        return f"{words} (the length mod {widths[0]})" if widths else words
    return f"{noun}s {start:,} to {stop - 1:,}"


def _random_direction(length: int) -> Array:
    """A fixed vector to project on. Different rows almost never have the same projection."""
    return np.random.default_rng(0).uniform(1, 2, length)


def _guesses(sums: ObservedSums, shape: Shape) -> Iterator[_Guess]:
    # Scale the rows so that each has the same say, however large its terms are.
    unit = np.linalg.norm(sums.terms, axis=1) + np.abs(sums.residual) + sums.precision[:, 0]
    terms, residual = sums.terms / unit[:, None], sums.residual / unit
    length = math.prod(shape)
    yield from _runs(terms, residual, length, length)
    yield from _scattered(terms, residual)
    yield from _last_repeated(terms, residual)
    periods = {width for width in WIDTHS if width < min(length, _LONGEST_PERIOD)}
    periods |= {math.prod(shape[axis:]) for axis in range(1, len(shape))}
    for period in sorted(periods):
        yield from _periodic_runs(terms, residual, period)
    if len(shape) > 1:
        yield from _channels_last_runs(terms, residual, shape)


def _periodic_runs(terms: Array, residual: Array, period: int) -> Iterator[_Guess]:
    """The same lanes are miscounted in every tile of `period` terms."""
    length = terms.shape[1]
    whole = length - length % period
    lanes = terms[:, :whole].reshape(len(terms), -1, period).sum(1)
    lanes[:, : length - whole] += terms[:, whole:]
    yield from _runs(lanes, residual, period, length)
    # Tiles that overlap, or leave gaps, do so only where one meets the next, so the first tile is spared.
    if length > 2 * period:
        for guess in _runs(lanes - terms[:, :period], residual, period, length):
            marked = guess.marked & (np.arange(length) >= period)
            yield _Guess(marked, guess.extra, f"{guess.words}, from term {period:,} on", guess.cost_bits + 1)


def _channels_last_runs(terms: Array, residual: Array, shape: Shape) -> Iterator[_Guess]:
    """Runs in the order of a channels-last kernel, which walks the first summed axis fastest."""
    length = terms.shape[1]
    order = np.arange(length).reshape(shape[0], -1).T.ravel()
    for guess in _runs(terms[:, order], residual, length, length):
        words = f"{guess.words}, counted with the first summed axis innermost"
        # It costs so much more that it is never listed beside an equally good run in the plain order.
        yield _Guess(guess.marked[np.argsort(order)], guess.extra, words, guess.cost_bits + _RIVAL_BITS + 1)


def _runs(terms: Array, residual: Array, period: int, length: int) -> Iterator[_Guess]:
    """The best run of neighbouring terms of each kind, among `period` terms. The run repeats up to `length`."""
    prefixes = np.zeros((period + 1, len(terms)))
    np.cumsum(terms.T, 0, out=prefixes[1:])
    repeat_bits = 0 if period == length else math.log2(len(WIDTHS))
    for starts, stops, choices in _kinds_of_run(prefixes, residual, is_periodic=period < length):
        best, sign, left = _closest(prefixes[stops] - prefixes[starts], residual)
        start, stop = int(starts[best]), int(stops[best])
        if left < UNEXPLAINED_SHARE**2 * (residual @ residual) and 0 < stop - start < period:
            lanes = np.arange(length) % period
            words = range_words(start, stop, period)
            if period < length:
                which = f"{start}" if stop - start == 1 else f"{start} to {stop - 1}"
                words = f"those whose index mod {period} is {which}"
            yield _Guess((lanes >= start) & (lanes < stop), sign, words, math.log2(2 * choices) + repeat_bits)


def _kinds_of_run(prefixes: Array, residual: Array, is_periodic: bool) -> Iterator[tuple[Array, Array, int]]:
    """For each kind of run: the starts and stops to try, and the number of runs that they are picked from."""
    length = len(prefixes) - 1
    every = np.arange(length)
    # The first term or the last.
    yield np.array([0, length - 1]), np.array([1, length]), 2
    if usual := usual_ranges(length):
        starts, stops = np.transpose(usual)
        yield starts, stops, len(usual)
    # Any one term, any tail, and any head.
    yield every, every + 1, length
    yield every, np.full(length, length), length
    yield np.zeros(length, int), every + 1, length
    if is_periodic:
        return
    # Any one tile.
    tile_starts = [every[::width] for width in WIDTHS]
    tile_stops = [np.minimum(every[::width] + width, length) for width in WIDTHS]
    yield np.concatenate(tile_starts), np.concatenate(tile_stops), length
    # Any run at all. Trying every pair would be too slow, so the prefix sums are projected on one direction and
    # sorted. Each start is then paired with the stop that is nearest to the right distance from it.
    direction = _random_direction(len(residual))
    heights = prefixes @ direction
    order = np.argsort(heights)
    midpoints = (heights[order][1:] + heights[order][:-1]) / 2
    partners = order[np.searchsorted(midpoints, heights[:-1] + residual @ direction)]
    yield np.minimum(every, partners), np.maximum(every, partners), length**2


def _closest(totals: Array, residual: Array) -> tuple[int, int, float]:
    """Which row of `totals`, with which sign, is nearest to the residual, and the squared distance."""
    along = totals @ residual
    left = np.einsum("ij,ij->i", totals, totals) - 2 * np.abs(along) + residual @ residual
    best = int(left.argmin())
    return best, _DOUBLED if along[best] > 0 else _DROPPED, float(left[best])


def _scattered(terms: Array, residual: Array) -> Iterator[_Guess]:
    """A few terms anywhere, taken one by one while each brings the totals closer."""
    length = terms.shape[1]
    marked = np.zeros(length, bool)
    signs = set()
    for count in range(1, min(_MOST_SCATTERED, length - 1) + 1):
        best, sign, left = _closest(terms.T, residual)
        signs.add(sign)
        if marked[best] or len(signs) > 1 or left >= residual @ residual:
            return
        marked[best] = True
        residual = residual - sign * terms[:, best]
        if count > 1:
            words = "terms " + ", ".join(map(str, np.flatnonzero(marked)))
            yield _Guess(marked.copy(), sign, words, count * math.log2(2 * length) + _RIVAL_BITS)


def _last_repeated(terms: Array, residual: Array) -> Iterator[_Guess]:
    """A read past the end that is clamped gives the last term again."""
    last, length = terms[:, -1], terms.shape[1]
    repeats = np.rint(last @ residual / (last @ last))
    if repeats > 1 and repeats in [-length % width for width in WIDTHS]:
        words = f"the last one, and then {repeats - 1:.0f} times more, which fills up a vector or a tile"
        yield _Guess(np.arange(length) == length - 1, int(repeats), words, math.log2(len(WIDTHS)))


def _evidence_bits(sums: ObservedSums, guess: _Guess) -> float:
    """How many leading bits of the residuals the guess predicts."""
    left = np.abs(sums.residual - guess.extra * (sums.terms @ guess.marked))
    finest = np.maximum(sums.precision[:, 0], sums.grain / 2)
    bits = np.log2(np.maximum(sums.surprise, finest) / np.maximum(left, finest))
    # Among many noisy totals any guess comes closer in some, so those where it does worse count against it.
    against = bits[sums.may_lean & (bits < 0)].sum()
    # Where most terms are zero, it says something that the marked ones are not.
    hit_chance = np.minimum(np.count_nonzero(sums.terms, axis=1) / guess.marked.size * guess.marked.sum(), 1)
    return float((bits - np.log2(hit_chance))[bits > 0].sum() + against) * sums.independence

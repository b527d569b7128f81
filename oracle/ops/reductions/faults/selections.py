"""How maxima, minima and products go wrong. Unlike a sum's, their error does not tell which elements were missed."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.formula import Explanation, Formula, Rows
from opverify.oracle.judging.diagnosis.miscounts import range_words, usual_ranges
from opverify.oracle.judging.diagnosis.scanning import same
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial
from opverify.types.dtypes import Array, Shape

_NEUTRAL: dict[np.ufunc, float] = {np.maximum: -np.inf, np.minimum: np.inf, np.multiply: 1.0}
_SKIPPING_NAN: dict[np.ufunc, np.ufunc] = {np.maximum: np.fmax, np.minimum: np.fmin}
_FEWEST_FOR_A_RANGE = 4
"""Different wrong results that it takes to infer a range of missed elements from the data."""
_SMALLEST_STAND_IN_FOR_INFINITY = 1e4


class Selection(Formula):
    def __init__(self, trial: Trial, shape: Shape, take: Callable[[Array], Rows], combine: np.ufunc) -> None:
        super().__init__(trial, trial.operator.outputs[0].size, shape)
        self._take, self._combine = take, combine

    def take(self, indices: Array) -> Rows:
        return self._take(indices)

    def right(self, rows: Rows) -> Array:
        return self._folded(rows, kept=True, start=_NEUTRAL[self._combine])

    def size(self, rows: Rows) -> Array:
        return np.zeros(rows.actual.shape)

    def noise(self) -> float:
        return super().noise() if self._combine is np.multiply else 0.0

    def all_suspects(self) -> Iterator[Suspect]:
        return self.suspects(self._explanations() if self.applies else [])

    def _folded(self, rows: Rows, kept: Array | bool, start: float) -> Array:
        """NaN may be kept or skipped: that is a reading, and not the fault."""
        keeping, skipping = (
            combine.reduce(rows.x, 1, keepdims=True, where=kept, initial=start)
            for combine in (self._combine, _SKIPPING_NAN.get(self._combine, self._combine))
        )
        return np.asarray(np.where(same(skipping, rows.actual), skipping, keeping))

    def _explanations(self) -> Iterator[Explanation]:
        rows, neutral = self.sample, _NEUTRAL[self._combine]
        # A wrong result is taken for the start value only if it is 0, or far out, or no element of several rows.
        start = float(rows.actual[0, 0])
        is_shared = start == 0 or (len(rows.indices) > 1 and not (rows.x == start).any())
        if self._combine is not np.multiply and np.isfinite(start) and (is_shared or self._is_a_limit(start)):
            detail = f"the result starts from {start:.9g}, not {neutral}"
            yield Explanation("finite_start_value", detail, partial(self._folded, kept=True, start=start))
        for words, missed in self._missed_elements():
            detail = f"rows of {self.length:,} elements leave out {words}"
            yield Explanation("elements_left_out", detail, partial(self._folded, kept=~missed, start=neutral))

    def _is_a_limit(self, value: float) -> bool:
        """Whether it looks like a constant that stands in for the infinity from which the fold should start."""
        has_its_sign = value * _NEUTRAL[self._combine] > 0
        return has_its_sign and abs(value) >= _SMALLEST_STAND_IN_FOR_INFINITY and not (self.sample.x == value).any()

    def _missed_elements(self) -> Iterator[tuple[str, Array]]:
        rows, length = self.sample, self.length
        every, ranges = np.arange(length), usual_ranges(length)
        # Every element that beats a wrong result must have been missed.
        beaten = np.flatnonzero((self._combine(rows.x, rows.actual) != rows.actual).any(0))
        if self._combine is not np.multiply and beaten.size and np.unique(rows.actual).size >= _FEWEST_FOR_A_RANGE:
            span = (int(beaten[0]), int(beaten[-1]) + 1)
            if span not in ranges and span != (0, length):
                ranges = [*ranges, span]
        for start, stop in ranges:
            yield range_words(start, stop, length, "element"), (every >= start) & (every < stop)
        for axis, extent in enumerate(self.term_shape):
            if 1 < extent < length:
                is_last = np.unravel_index(every, self.term_shape)[axis] == extent - 1
                yield f"the last along their axis {axis}", is_last

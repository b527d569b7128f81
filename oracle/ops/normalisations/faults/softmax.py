"""How Softmax and LogSoftmax kernels go wrong."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.formula import Explanation, Grouping, Rows, WholeRows, row_sums
from opverify.oracle.judging.diagnosis.miscounts import ObservedSums
from opverify.oracle.judging.diagnosis.operands import rounded_inputs
from opverify.oracle.judging.diagnosis.summation import Add, faulty_summations, paddings
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, broad_suspects_of, suspects_of
from opverify.oracle.ops.normalisations.softmax import Softmax
from opverify.types.dtypes import Array, float_info, round_floats

_USUAL_EPSILONS = (1e-6, 1e-5, 1e-4, 1e-3)


class _Exponentials(WholeRows):
    """A row is one softmax. Its terms are the exponentials, after the maximum has been subtracted."""

    def __init__(self, trial: Trial, op: Softmax) -> None:
        super().__init__(trial, Grouping(op.x.shape, op.axes))
        self._op, self._is_log = op, op.node.op == "LogSoftmax"

    def elements(self, indices: Array) -> Array:
        return self._op.listed(indices, partial(self._grouping.take, indices=indices))

    def right(self, rows: Rows) -> Array:
        return self._divided(rows, row_sums(_terms(rows)))

    def size(self, rows: Rows) -> Array:
        if self._is_log:
            return np.asarray(1 + np.abs(_peak(rows)))
        return np.asarray(self.right(rows) * (1 + _peak(rows) - rows.x))

    def _divided(self, rows: Rows, totals: Array) -> Array:
        return np.asarray(rows.x - _peak(rows) - np.log(totals) if self._is_log else _terms(rows) / totals)

    def _observed_totals(self, rows: Rows) -> Array:
        """The denominator that fits each row best."""
        terms = _terms(rows)
        if not self._is_log:
            return np.asarray(row_sums(terms**2) / row_sums(terms * rows.actual))
        logarithms = np.where(terms > 0, rows.x - _peak(rows) - rows.actual, 0)
        return np.asarray(np.exp(row_sums(terms * logarithms) / row_sums(terms)))

    def _added_by(self, add: Add, rows: Rows) -> Array:
        return self._divided(rows, add(_terms(rows), self._observed_totals(rows)))

    def explanations(self) -> Iterator[Explanation]:
        rows = self.sample
        terms, observed = _terms(rows), self._observed_totals(rows)
        largest = rows.actual.max(1, keepdims=True)
        share = self.observed_precision(largest) / (1 if self._is_log else largest)
        # Elements that differ round differently, so together they tell the denominator better than one does.
        sums = ObservedSums(terms, observed, observed * share / np.sqrt(row_sums(terms**2)))
        for each in faulty_summations(sums, self.term_shape, self.trial.dtype):
            yield each.explaining(partial(self._added_by, each.add), "the denominator")
        for count, words in paddings(self.length):
            yield Explanation("padding_leaks", f"zeros count too: {words}", partial(self._with_zeros, count))
        for epsilon in _USUAL_EPSILONS:
            detail = f"{epsilon:g} is added to the denominator"
            yield Explanation("wrong_epsilon", detail, partial(self._with_epsilon, epsilon))
        yield Explanation("wrong_base", "powers of 2 are taken, not of e", self._in_base_two)
        has_left_the_range = not np.isfinite(rows.actual).all() or (largest == 0).any()
        if has_left_the_range:
            for dtype in sorted({self.trial.dtype, "float32"}):
                detail = f"the maximum is not subtracted, so exp leaves the range of {dtype}"
                yield Explanation("overflow", detail, partial(self._unshifted, dtype))

    def _with_zeros(self, count: int, rows: Rows) -> Array:
        return self.right(replace(rows, x=np.pad(rows.x, [(0, 0), (0, count)])))[:, : self.length]

    def _with_epsilon(self, epsilon: float, rows: Rows) -> Array:
        return self._divided(rows, row_sums(_terms(rows)) + epsilon)

    def _in_base_two(self, rows: Rows) -> Array:
        return self.right(replace(rows, x=rows.x * math.log(2)))

    def _unshifted(self, dtype: str, rows: Rows) -> Array:
        terms = round_floats(np.exp(rows.x), dtype).astype(np.float64)
        totals = np.where(row_sums(terms) > float(float_info(dtype).max), np.inf, row_sums(terms))
        results = rows.x - np.log(totals) if self._is_log else terms / totals
        return np.where((totals > 0) & (totals < np.inf), self.right(rows), results)

    def row_factors(self) -> Iterator[Explanation]:
        totals = self._observed_totals(self.sample) / row_sums(_terms(self.sample))
        if self.shows_row_constants and (totals > 0).all() and np.isfinite(totals).all():
            detail = (
                f"each row has a wrong denominator, from {totals.min():.6g} to {totals.max():.6g} times the right one"
            )
            yield Explanation("factor_per_row", detail, lambda rows: self._divided(rows, self._observed_totals(rows)))


def _peak(rows: Rows) -> Array:
    return np.asarray(rows.x.max(1, keepdims=True))


def _terms(rows: Rows) -> Array:
    return np.asarray(np.exp(rows.x - _peak(rows)))


@suspects_of(Softmax)
def softmax_suspects(op: Softmax, trial: Trial) -> Iterator[Suspect]:
    if op.node.op != "Hardmax" and (formula := _Exponentials(trial, op)).applies:
        yield from formula.suspects(formula.explanations())
        yield from map(trial.suspect_of, rounded_inputs(trial, [0]))
    for axis, length in enumerate(op.x.shape):
        if axis != op.axes[0] and length > 1:
            yield trial.suspect("wrong_axis", f"computed with axis = {axis}", axis=axis)


@broad_suspects_of(Softmax)
def softmax_row_suspects(op: Softmax, trial: Trial) -> Iterator[Suspect]:
    if op.node.op != "Hardmax" and (formula := _Exponentials(trial, op)).applies:
        yield from formula.suspects(formula.row_factors())

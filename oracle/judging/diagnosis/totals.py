"""Operators whose every result is a function of one sum: reductions, pools, products and CumSum."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF
from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.formula import Explanation, Formula, Rows, row_sums
from opverify.oracle.judging.diagnosis.miscounts import Miscount, ObservedSums, miscounts
from opverify.oracle.judging.diagnosis.summation import Add, Summation, accumulator_faults, miscounting
from opverify.oracle.judging.diagnosis.trial import Suspect
from opverify.types.dtypes import Array

_NUDGE = 1e-6
"""The step by which the slope of `finish` is measured, as a share of the sum's size."""
_FEWEST_FOR_A_PART = 8
"""Wrong rows, before a fault is said to affect only a part of the output."""


class Total(Formula):
    """Each result is `finish(sum(terms))`. By default the terms are the row's inputs, and the result is their sum."""

    def terms(self, rows: Rows) -> Array:
        return rows.x

    def finish(self, rows: Rows, totals: Array) -> Array:
        return totals

    def undo(self, rows: Rows, results: Array) -> Array:
        """The inverse of `finish`."""
        return results

    def right(self, rows: Rows) -> Array:
        return self.finish(rows, row_sums(self.terms(rows)))

    def size(self, rows: Rows) -> Array:
        """The result's own size, and what the size of its sum becomes through `finish`."""
        terms = self.terms(rows)
        totals = row_sums(terms)
        results = self.finish(rows, totals)
        nudged = self.finish(rows, totals + _NUDGE * _size_of_sum(terms))
        return np.asarray(np.abs(nudged - results) / _NUDGE + np.abs(results))

    @cached_property
    def sums(self) -> ObservedSums:
        """The sample's terms, with the totals that the candidate must have had to give its results."""
        rows = self.sample
        terms, observed = self.terms(rows), self.undo(rows, rows.actual)
        precision = np.abs(self.undo(rows, rows.actual + self.observed_precision(rows.actual)) - observed)
        return ObservedSums(terms, observed, precision + FLOAT32_ROUNDOFF * _size_of_sum(terms))

    def explanation(self, summation: Summation) -> Explanation:
        return summation.explaining(partial(self._added_by, summation.add))

    def _added_by(self, add: Add, rows: Rows) -> Array:
        return self.finish(rows, add(self.terms(rows), self.undo(rows, rows.actual)))


class LinearTotal(Total):
    """A Total that is linear in an input. A miscounted term is then a changed input, which the oracle can check."""

    repeats_inputs = True

    @abstractmethod
    def weighted(self, weights: Array) -> Operator | None:
        """The operator with each term multiplied by its weight, if some input can carry those."""

    def summation_suspects(self) -> Iterator[Suspect]:
        yield from self.suspects(map(self.explanation, accumulator_faults(self.sums, self.trial.dtype)))
        for miscount in miscounts(self.sums, self.term_shape):
            if miscount.is_proven and self.score(self.explanation(miscounting(miscount))) < math.inf:
                yield from self._miscount_suspects(miscount)

    def _miscount_suspects(self, miscount: Miscount) -> Iterator[Suspect]:
        trial, variant = self.trial, self.weighted(miscount.weights.reshape(self.term_shape))
        if variant is None:
            yield from self.suspects([self.explanation(miscounting(miscount))])
        elif trial.fits(variant):
            yield Suspect(miscount.cause, miscount.detail, lambda: True)
        elif len(self.sample.indices) >= _FEWEST_FOR_A_PART and self.sample.actual.any():
            # Results that are all 0 were more likely never written, although a few small terms would fit them too.
            def explains_every_error() -> bool:
                return not trial.wrong(variant, trial.outputs[0]).any(where=trial.mask())

            detail = f"{miscount.detail}, in only a part of the output"
            yield Suspect(miscount.cause, detail, explains_every_error)


def _size_of_sum(terms: Array) -> Array:
    """A sum that happens to cancel has rounded at the size of its terms all the same."""
    return np.asarray(np.sqrt(row_sums(terms**2)) + np.abs(row_sums(terms)))

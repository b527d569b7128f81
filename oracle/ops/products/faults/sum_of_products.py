"""The faults that matrix products and convolutions share: in their sums, and in their bias."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from opverify.errors import InvalidCase
from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.formula import Explanation, Rows, column
from opverify.oracle.judging.diagnosis.operands import Lookup, broadcast_lookups
from opverify.oracle.judging.diagnosis.totals import LinearTotal
from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial
from opverify.types.dtypes import Array, Shape

BIAS = 2
_MOST_BIAS_REPEATS = 4096


class SumOfProducts(LinearTotal):
    """A row holds the products of one output element. Its one parameter is the bias, not yet weighted."""

    def __init__(self, trial: Trial, op: Operator, term_shape: Shape, bias: Array | None) -> None:
        super().__init__(trial, op.outputs[0].size, term_shape)
        self.shape, self.bias = op.outputs[0].shape, bias
        self.alpha: float = op.node.attributes.get("alpha", 1.0)
        self.beta: float = op.node.attributes.get("beta", 1.0)

    @abstractmethod
    def products(self, indices: Array) -> Array:
        """A row of terms for each of these flat indices into the output."""

    @abstractmethod
    def changes(self) -> Iterator[Change]:
        """The faults that amount to other inputs or attributes."""

    @abstractmethod
    def of(self, variant: Operator) -> Self:
        """The same formula for a changed node."""

    def take(self, indices: Array) -> Rows:
        counted = self.bias if self.bias is not None and self.beta else 0
        bias = column(np.broadcast_to(counted, self.shape), indices)
        return Rows(indices, self.products(indices), column(self.trial.outputs[0], indices), [bias])

    def finish(self, rows: Rows, totals: Array) -> Array:
        return np.asarray(self.alpha * totals + self.beta * rows.parameters[0])

    def undo(self, rows: Rows, results: Array) -> Array:
        return np.asarray((results - self.beta * rows.parameters[0]) / self.alpha)

    def all_suspects(self) -> Iterator[Suspect]:
        if not self.applies:
            return
        yield from self.summation_suspects()
        yield from self.suspects(self._bias_faults())
        for change in self.changes():
            with suppress(InvalidCase):
                changed = self.of(self.trial.variant(change.inputs, **change.attributes))
                if changed.shape == self.shape and self.bears_out(changed):
                    yield self.trial.suspect_of(change)

    def _bias_faults(self) -> Iterator[Explanation]:
        if self.bias is None or not self.beta:
            return
        for words, lookup in broadcast_lookups(self.bias, self.shape):
            yield Explanation("wrong_broadcast", f"the bias {words}", partial(self._with_bias_from, lookup))
        if self.alpha != 1:
            yield Explanation(
                "bias_scaled", "alpha multiplies the bias too", partial(self._with_bias_times, self.alpha)
            )
        rows = self.sample
        bias, extra = self.beta * rows.parameters[0], rows.actual - self.right(rows)
        times = 1 + np.rint(np.sum(extra * bias) / np.sum(bias * bias))
        # Some multiple of a constant bias fits any constant error, so only twice is believed of it.
        most_times = _MOST_BIAS_REPEATS if np.unique(bias).size > 1 else 2
        if times == -1 or 2 <= times <= most_times:
            detail = "the bias is subtracted" if times < 0 else f"the bias is added {times:.0f} times"
            yield Explanation("bias_scaled", detail, partial(self._with_bias_times, times))

    def _with_bias_from(self, lookup: Lookup, rows: Rows) -> Array:
        bias = lookup(np.unravel_index(rows.indices, self.shape)).astype(np.float64)
        return self.right(replace(rows, parameters=[bias[:, None]]))

    def _with_bias_times(self, times: float, rows: Rows) -> Array:
        return self.right(replace(rows, parameters=[rows.parameters[0] * times]))

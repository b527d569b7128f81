"""The faults that matrix products and convolutions share: in their sums, their bias and their activation."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from opverify.errors import InvalidCase
from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.formula import Explanation, Rows, column, row_sums
from opverify.oracle.judging.diagnosis.operands import Lookup, broadcast_lookups
from opverify.oracle.judging.diagnosis.totals import LinearTotal
from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial
from opverify.oracle.ops.products.contraction import sum_of_products
from opverify.types.dtypes import Array, Shape

_MOST_BIAS_REPEATS = 4096


class SumOfProducts(LinearTotal):
    """A row holds the products of one output element. Its parameters are the unweighted bias and the residual."""

    def __init__(self, trial: Trial, op: sum_of_products.SumOfProducts, term_shape: Shape) -> None:
        super().__init__(trial, op.outputs[0].size, term_shape)
        self.operator, self.shape, self.activation = op, op.outputs[0].shape, op.activation
        self.bias = op.added(op.addend) if op.addend else None
        self.residual = op.added(op.residual)
        self.alpha, self.beta = op.scale, op.addend.weight if op.addend else 1.0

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
        addends = [column(np.broadcast_to(each, self.shape), indices) for each in (counted, self.residual)]
        return Rows(indices, self.products(indices), column(self.trial.outputs[0], indices), addends)

    def finish(self, rows: Rows, totals: Array) -> Array:
        sums = np.asarray(self.alpha * totals + self._addends(rows))
        return self.activation(sums) if self.activation else sums

    def undo(self, rows: Rows, results: Array) -> Array:
        sums = self.activation.inverse(results) if self.activation else results
        return np.asarray((sums - self._addends(rows)) / self.alpha)

    def _addends(self, rows: Rows) -> Array:
        return np.asarray(self.beta * rows.parameters[0] + rows.parameters[1])

    def wrong_rows(self) -> Array:
        """Behind an activation, those whose sums can be read off the output, if there are any."""
        wrong = super().wrong_rows()
        if self.activation and (telling := wrong & self.activation.is_invertible_at(self.trial.outputs[0])).any():
            return np.asarray(telling)
        return wrong

    def size(self, rows: Rows) -> Array:
        """An activation may be flat at the right sum and steep next to it, so its slope is not asked."""
        if not self.activation:
            return super().size(rows)
        return np.asarray(abs(self.alpha) * np.sqrt(row_sums(rows.x**2)) + np.abs(self._addends(rows)) + 1)

    def all_suspects(self) -> Iterator[Suspect]:
        if not self.applies:
            return
        yield from self.summation_suspects()
        yield from self.suspects([*self._bias_faults(), *self._activation_faults()])
        if self.trial.node.attributes.get("activation"):
            yield self.trial.suspect("activation_ignored", "computed as if activation were not set", activation=None)
        yield from map(self.trial.suspect_of, filter(self._is_plausible, self.changes()))

    def _is_plausible(self, change: Change) -> bool:
        with suppress(InvalidCase):
            changed = self.of(self.trial.variant(change.inputs, **change.attributes))
            return changed.shape == self.shape and self.bears_out(changed)
        return False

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
        bias, extra = self.beta * rows.parameters[0], self.alpha * (self.undo(rows, rows.actual) - row_sums(rows.x))
        times = 1 + np.rint(np.sum(extra * bias) / np.sum(bias * bias))
        # Some multiple of a constant bias fits any constant error, so only twice is believed of it.
        most_times = _MOST_BIAS_REPEATS if np.unique(bias).size > 1 else 2
        if times == -1 or 2 <= times <= most_times:
            detail = "the bias is subtracted" if times < 0 else f"the bias is added {times:.0f} times"
            yield Explanation("bias_scaled", detail, partial(self._with_bias_times, times))

    def _activation_faults(self) -> Iterator[Explanation]:
        if self.activation:
            for position, name in enumerate(("the bias", "Z")):
                if self.sample.parameters[position].any():
                    detail = f"{name} is added after the activation"
                    yield Explanation("activation_too_early", detail, partial(self._with_late_addend, position))

    def _with_late_addend(self, position: int, rows: Rows) -> Array:
        early = [each * (own != position) for own, each in enumerate(rows.parameters)]
        late = self._addends(rows) - self._addends(replace(rows, parameters=early))
        return np.asarray(self.right(replace(rows, parameters=early)) + late)

    def _with_bias_from(self, lookup: Lookup, rows: Rows) -> Array:
        bias = lookup(np.unravel_index(rows.indices, self.shape)).astype(np.float64)
        return self.right(replace(rows, parameters=[bias[:, None], *rows.parameters[1:]]))

    def _with_bias_times(self, times: float, rows: Rows) -> Array:
        return self.right(replace(rows, parameters=[rows.parameters[0] * times, *rows.parameters[1:]]))

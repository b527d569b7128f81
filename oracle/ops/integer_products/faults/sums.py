"""How the sums of a quantised product go wrong: as those of any product do, or by saturating."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.judging.diagnosis.formula import Explanation, Rows, column, row_sums
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.integer_products.base import IntegerProduct
from opverify.oracle.ops.integer_products.conv import IntegerConv
from opverify.oracle.ops.integer_products.matmul import IntegerMatMul
from opverify.oracle.ops.products.faults.contraction import Contracted
from opverify.oracle.ops.products.faults.conv import Convolved
from opverify.oracle.ops.products.faults.sum_of_products import SumOfProducts
from opverify.types.dtypes import Array, integer_range


class _Quantised(SumOfProducts):
    """Where there are scales, `finish` gives levels that are saturated but not yet rounded."""

    @cached_property
    def _op(self) -> IntegerProduct:
        assert isinstance(self.operator, IntegerProduct)
        return self.operator

    def _scaling(self, rows: Rows) -> tuple[Array, float]:
        """Each row's multiplier, and the output's zero point."""
        requantising = self._op.requantising()
        multipliers = column(np.broadcast_to(requantising.multiplier, self.shape), rows.indices)
        return multipliers, float(requantising.zero_point.item())

    def finish(self, rows: Rows, totals: Array) -> Array:
        sums = super().finish(rows, totals)
        if not self._op.scales:
            return sums
        multipliers, zero = self._scaling(rows)
        return np.asarray(np.clip(sums * multipliers + zero, *integer_range(self.trial.dtype)))

    def undo(self, rows: Rows, results: Array) -> Array:
        if self._op.scales:
            multipliers, zero = self._scaling(rows)
            results = (results - zero) / multipliers
        return super().undo(rows, results)

    def wrong_rows(self) -> Array:
        """Those that are not saturated, if there are any: only they tell what the sum was."""
        wrong = super().wrong_rows()
        telling = wrong.copy()
        for end in integer_range(self.trial.dtype):
            telling &= self.trial.outputs[0] != end
        return np.asarray(telling) if telling.any() else wrong

    def weighted(self, weights: Array) -> None:
        """Levels have no room for weights."""


class _QuantisedMatMul(_Quantised, Contracted):
    def all_suspects(self) -> Iterator[Suspect]:
        yield from super().all_suspects()
        if self.applies:
            zeros: dict[str | int, Array] = {
                each.position: np.zeros_like(self._op.node.input(each.position).numpy())
                for each in self._op.zero_points
                if each
            }
            predict = partial(self._with_saturated_pairs, self.of(self.trial.variant(zeros)))
            detail = "the sum of two neighbouring products of levels saturates in int16, as with x86's vpmaddubsw"
            yield from self.suspects([Explanation("pairs_saturate", detail, predict)])

    def _with_saturated_pairs(self, uncentred: SumOfProducts, rows: Rows) -> Array:
        """Such a kernel multiplies the levels as they are, and allows for the zero points afterwards."""
        pairs = np.add.reduceat(uncentred.products(rows.indices), np.arange(0, self.length, 2), axis=1)
        return self.finish(rows, row_sums(rows.x) + row_sums(np.clip(pairs, *integer_range("int16")) - pairs))


class _QuantisedConv(_Quantised, Convolved):
    pass


@suspects_of(IntegerMatMul)
def matmul_suspects(op: IntegerMatMul, trial: Trial) -> Iterator[Suspect]:
    return _QuantisedMatMul(trial, op).all_suspects()


@suspects_of(IntegerConv)
def conv_suspects(op: IntegerConv, trial: Trial) -> Iterator[Suspect]:
    return _QuantisedConv(trial, op).all_suspects()

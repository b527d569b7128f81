"""How MatMulNBits and MatMulBnb4 kernels go wrong."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.formula import Explanation, Rows
from opverify.oracle.judging.diagnosis.operands import rounded_inputs
from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, suspects_of
from opverify.oracle.ops.block_quantised.faults.weights import Read, misreadings
from opverify.oracle.ops.block_quantised.mat_mul_bnb4 import BITS, MatMulBnb4
from opverify.oracle.ops.block_quantised.mat_mul_n_bits import MatMulNBits
from opverify.oracle.ops.block_quantised.product import QuantisedProduct
from opverify.oracle.ops.block_quantised.weights import reversed_in_bytes
from opverify.oracle.ops.products.faults.sum_of_products import SumOfProducts
from opverify.types.dtypes import Array


class _Product(SumOfProducts):
    def __init__(self, trial: Trial, op: QuantisedProduct) -> None:
        super().__init__(trial, op, (op.terms,))
        self.op = op

    def of(self, variant: Operator) -> Self:
        assert isinstance(variant, QuantisedProduct)
        return type(self)(self.trial, variant)

    def products(self, indices: Array) -> Array:
        return self.op.listed(np.unravel_index(indices, self.shape)).T

    def weighted(self, weights: Array) -> Operator | None:
        a = self.op.factors[0].numpy()
        return self.trial.variant({"A": a * weights.astype(a.dtype)})

    def changes(self) -> Iterator[Change]:
        if isinstance(self.op, MatMulBnb4):
            swapped = reversed_in_bytes(self.op.levels.numpy(), BITS)
            yield Change("wrong_nibble_order", "a byte's levels are read from its low bits up", {"B": swapped})
            scales = self.op.scales.numpy()
            for which, step in (("next", 1), ("previous", -1)):
                moved = scales.take(np.arange(scales.size) + step, mode="clip")
                yield Change("wrong_block", f"each block takes the scale of the {which} one", {"absmax": moved})
        yield from rounded_inputs(self.trial, [0])

    def misread(self, weights_at: Read, rows: Rows) -> Array:
        *places, columns = np.unravel_index(rows.indices, self.shape)
        a = self.op.factors[0].numpy()[*places].astype(np.float64)
        return self.right(replace(rows, x=a * weights_at(columns[:, None], np.arange(self.length))))


@suspects_of(QuantisedProduct)
def product_suspects(op: QuantisedProduct, trial: Trial) -> Iterator[Suspect]:
    product = _Product(trial, op)
    if product.applies and isinstance(op, MatMulNBits):
        yield from product.suspects(
            Explanation(each.cause, each.detail, partial(product.misread, each.weights_at))
            for each in misreadings(op.weights)
        )
    yield from product.all_suspects()

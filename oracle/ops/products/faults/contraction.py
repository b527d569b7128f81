"""How MatMul, Gemm and Einsum kernels go wrong."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.operands import broadcast_lookups, input_name, rounded_inputs, stored_as
from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, suspects_of
from opverify.oracle.ops.products.contraction.labelled_axes import Contraction
from opverify.oracle.ops.products.einsum import Einsum
from opverify.oracle.ops.products.faults.sum_of_products import SumOfProducts
from opverify.oracle.ops.products.matmul import Gemm, MatMul, MatrixProduct
from opverify.types.dtypes import Array

_SMALL_BYTES = 1 << 22


class Contracted(SumOfProducts):
    def __init__(self, trial: Trial, op: Contraction) -> None:
        self.op = op
        self.summed = [label for label in op.lengths if label not in op.result]
        super().__init__(trial, op, tuple(op.lengths[label] for label in self.summed))

    def of(self, variant: Operator) -> Self:
        assert isinstance(variant, Contraction)
        return type(self)(self.trial, variant)

    def products(self, indices: Array) -> Array:
        op = self.op
        outputs = np.unravel_index(indices, [op.lengths[label] for label in op.result] or [1])
        terms = np.unravel_index(np.arange(self.length), self.term_shape or [1])
        at = {label: each[:, None] for label, each in zip(op.result, outputs, strict=False)}
        at |= dict(zip(self.summed, terms, strict=False))
        products = np.ones((len(indices), self.length))
        for factor, labels in enumerate(op.operands):
            products *= op.picked(factor, tuple(at[label] for label in labels)).astype(np.float64)
        return products

    def weighted(self, weights: Array) -> Operator | None:
        op = self.op
        # The weights go into the smallest factor that has every summed axis, once.
        carriers = [n for n, labels in enumerate(op.operands) if all(labels.count(each) == 1 for each in self.summed)]
        if not carriers:
            return None
        position = min(carriers, key=lambda n: op.factors[n].size)
        factor, labels = op.factors[position].numpy(), op.operands[position]
        weights = weights.transpose([self.summed.index(label) for label in labels if label in self.summed])
        weights = weights.reshape([op.lengths[label] if label in self.summed else 1 for label in labels])
        return self.trial.variant({position: (factor.squeeze() * weights.astype(factor.dtype)).reshape(factor.shape)})

    def changes(self) -> Iterator[Change]:
        node = self.op.node
        for position in self.op.factor_positions:
            factor = node.input(position).numpy()
            name, rank = input_name(node, position), factor.ndim
            if rank > 1 and min(factor.shape[-2:]) > 1:
                misread = stored_as(factor, [*range(rank - 2), rank - 1, rank - 2])
                detail = f"{name} is read as if its last two axes were stored the other way round"
                yield Change("operand_transposed", detail, {position: misread})
            if math.prod(factor.shape[:-2]) > 1:
                first = np.broadcast_to(factor[(0,) * (rank - 2)], factor.shape)
                yield Change("first_batch_reused", f"every batch reads the first matrix of {name}", {position: first})
            if isinstance(self.op, MatrixProduct) and not (node.flag("transBatchA") or node.flag("transBatchB")):
                yield from self._batch_changes(position, factor)
        yield from rounded_inputs(self.trial, self.op.factor_positions)

    def _batch_changes(self, position: int, factor: Array) -> Iterator[Change]:
        if min(len(each.shape) for each in self.op.factors) < 2:
            return
        batch, count = self.shape[:-2], math.prod(factor.shape[:-2])
        spread_bytes = factor.nbytes // count * math.prod(batch)
        # A factor that is not broadcast cannot be broadcast wrongly, and a large one is not worth spelling out.
        if count == math.prod(batch) or spread_bytes > max(self.op.nbytes, _SMALL_BYTES):
            return
        # Matrix 0 is the one of zeros that a read past the end gives.
        matrices = np.insert(factor.reshape(count, *factor.shape[-2:]), 0, 0, axis=0)
        for words, lookup in broadcast_lookups(np.arange(1, count + 1), batch):
            numbers = np.broadcast_to(lookup(np.indices(batch, sparse=True)), batch)
            if count == 1 or (numbers != 1).any():
                detail = f"the batch of {input_name(self.op.node, position)} {words}"
                yield Change("wrong_broadcast", detail, {position: matrices[numbers]})


@suspects_of(MatMul, Gemm, Einsum)
def contraction_suspects(op: Contraction, trial: Trial) -> Iterator[Suspect]:
    return Contracted(trial, op).all_suspects()

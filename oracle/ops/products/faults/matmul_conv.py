"""How matrix products and convolutions go wrong."""

import math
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
from opverify.oracle.judging.diagnosis.operands import Lookup, broadcast_lookups, input_name, rounded_inputs, stored_as
from opverify.oracle.judging.diagnosis.totals import LinearTotal
from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, suspects_of
from opverify.oracle.ops.products.contraction.labelled_axes import Contraction
from opverify.oracle.ops.products.conv import Conv, Convolution, ConvTranspose
from opverify.oracle.ops.products.matmul import Gemm
from opverify.oracle.ops.windows.faults.geometry import tap_positions, window_changes
from opverify.types.dtypes import Array, Shape

_BIAS = 2
_SMALL_BYTES = 1 << 22
_MOST_BIAS_REPEATS = 4096


class _Product(LinearTotal):
    """A row holds the products of one output element. Its one parameter is the bias, not yet weighted."""

    def __init__(self, trial: Trial, op: Operator, term_shape: Shape, bias: Array | None) -> None:
        super().__init__(trial, op.outputs[0].size, term_shape)
        self.shape, self.bias = op.outputs[0].shape, bias
        self.alpha: float = op.node.attributes.get("alpha", 1.0)
        self.beta: float = op.node.attributes.get("beta", 1.0)

    @abstractmethod
    def products(self, indices: Array) -> Array: ...

    @abstractmethod
    def changes(self) -> Iterator[Change]: ...

    @abstractmethod
    def of(self, variant: Operator) -> Self: ...

    def take(self, indices: Array) -> Rows:
        bias = column(np.broadcast_to(0 if self.bias is None or not self.beta else self.bias, self.shape), indices)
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
        if times == -1 or 2 <= times <= (_MOST_BIAS_REPEATS if np.unique(bias).size > 1 else 2):
            detail = "the bias is subtracted" if times < 0 else f"the bias is added {times:.0f} times"
            yield Explanation("bias_scaled", detail, partial(self._with_bias_times, times))

    def _with_bias_from(self, lookup: Lookup, rows: Rows) -> Array:
        bias = lookup(np.unravel_index(rows.indices, self.shape)).astype(np.float64)
        return self.right(replace(rows, parameters=[bias[:, None]]))

    def _with_bias_times(self, times: float, rows: Rows) -> Array:
        return self.right(replace(rows, parameters=[rows.parameters[0] * times]))


class _Contracted(_Product):
    def __init__(self, trial: Trial, op: Contraction) -> None:
        self.op = op
        self.summed = [label for label in op.lengths if label not in op.result]
        bias = op.node.optional(_BIAS) if isinstance(op, Gemm) else None
        super().__init__(trial, op, tuple(op.lengths[label] for label in self.summed), bias.numpy() if bias else None)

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
        for factor, labels in zip(op.factors, op.operands, strict=True):
            products *= factor.numpy().squeeze()[tuple(at[label] for label in labels)].astype(np.float64)
        return products

    def weighted(self, weights: Array) -> Operator | None:
        op = self.op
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
        for position, factor in enumerate(each.numpy() for each in self.op.factors):
            name, rank = input_name(node, position), factor.ndim
            if rank > 1 and min(factor.shape[-2:]) > 1:
                misread = stored_as(factor, [*range(rank - 2), rank - 1, rank - 2])
                detail = f"{name} is read as if its last two axes were stored the other way round"
                yield Change("operand_transposed", detail, {position: misread})
            if math.prod(factor.shape[:-2]) > 1:
                first = np.broadcast_to(factor[(0,) * (rank - 2)], factor.shape)
                yield Change("first_batch_reused", f"every batch reads the first matrix of {name}", {position: first})
            if node.op == "MatMul":
                yield from self._batch_changes(position, factor)
        yield from rounded_inputs(self.trial, range(len(self.op.factors)))

    def _batch_changes(self, position: int, factor: Array) -> Iterator[Change]:
        if min(len(each.shape) for each in self.op.factors) < 2:
            return
        batch, count = self.shape[:-2], math.prod(factor.shape[:-2])
        spread_bytes = factor.nbytes // count * math.prod(batch)
        if count == math.prod(batch) or spread_bytes > max(self.op.nbytes, _SMALL_BYTES):
            return
        # Matrix 0 is the one of zeros that a read past the end gives.
        matrices = np.insert(factor.reshape(count, *factor.shape[-2:]), 0, 0, axis=0)
        for words, lookup in broadcast_lookups(np.arange(1, count + 1), batch):
            numbers = np.broadcast_to(lookup(np.indices(batch, sparse=True)), batch)
            if count == 1 or (numbers != 1).any():
                detail = f"the batch of {input_name(self.op.node, position)} {words}"
                yield Change("wrong_broadcast", detail, {position: matrices[numbers]})


class _Convolved(_Product):
    def __init__(self, trial: Trial, op: Convolution) -> None:
        self.op, self.is_transposed = op, isinstance(op, ConvTranspose)
        bias = op.node.optional(_BIAS)
        by_channel = bias.numpy().reshape(-1, *[1] * len(op.kernel)) if bias else None
        super().__init__(trial, op, (op.x.shape[1] // op.groups, *op.kernel), by_channel)

    def of(self, variant: Operator) -> Self:
        assert isinstance(variant, Convolution)
        return type(self)(self.trial, variant)

    def products(self, indices: Array) -> Array:
        op, depth = self.op, self.term_shape[0]
        image, filters, *outputs = np.unravel_index(indices, self.shape)
        group, member = np.divmod(filters, self.shape[1] // op.groups)
        channels = group[:, None] * depth + np.arange(depth)
        positions, inside = tap_positions(op.slides, outputs, self.is_transposed)
        x = op.x.numpy()[image[:, None, None], channels[:, :, None], *(each[:, None] for each in positions)]
        w = op.w.numpy()[channels, member[:, None]] if self.is_transposed else op.w.numpy()[filters]
        products = x.astype(np.float64) * w.reshape(x.shape).astype(np.float64)
        return np.where(inside[:, None], products, 0).reshape(len(indices), -1)

    def weighted(self, weights: Array) -> Operator:
        w = self.op.w.numpy()
        if self.is_transposed:
            weights = np.concatenate([weights] * self.op.groups)[:, None]
        return self.trial.variant({1: w * weights.astype(w.dtype)})

    def changes(self) -> Iterator[Change]:
        op = self.op
        x, w = op.x.numpy(), op.w.numpy()
        spatial = list(range(2, w.ndim))
        yield Change("kernel_flipped", "the kernel is mirrored along every axis", {1: np.flip(w, tuple(spatial))})
        long_axes = [axis for axis in spatial if w.shape[axis] > 1]
        for axis in long_axes if len(long_axes) > 1 else ():
            yield Change("kernel_flipped", f"the kernel is mirrored along axis {axis}", {1: np.flip(w, axis)})
        for order in ([1, 0, *spatial], [0, 1, *spatial[::-1]], [0, *spatial, 1], [*spatial, 1, 0]):
            detail = f"W is read as if its axes were stored in the order {order}"
            yield Change("operand_transposed", detail, {1: stored_as(w, order)})
        yield Change("channels_first_as_last", "X is read as channels-last", {0: stored_as(x, [0, *spatial, 1])})
        if len(x) > 1:
            yield Change("first_batch_reused", "every image reads the first of X", {0: np.broadcast_to(x[0], x.shape)})
        if op.groups > 1:
            first_group = np.concatenate([x[:, : self.term_shape[0]]] * op.groups, 1)
            yield Change("first_group_reused", "every group reads the first group's channels", {0: first_group})
        if isinstance(op, Conv):
            yield from window_changes(op)
        yield from rounded_inputs(self.trial, [0, 1])


@suspects_of(Contraction)
def contraction_suspects(op: Contraction, trial: Trial) -> Iterator[Suspect]:
    return _Contracted(trial, op).all_suspects()


@suspects_of(Convolution)
def convolution_suspects(op: Convolution, trial: Trial) -> Iterator[Suspect]:
    return _Convolved(trial, op).all_suspects()

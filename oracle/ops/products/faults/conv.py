"""How convolution kernels go wrong."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.operands import rounded_inputs, stored_as
from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, suspects_of
from opverify.oracle.ops.products.conv import Conv, Convolution, ConvTranspose
from opverify.oracle.ops.products.faults.sum_of_products import SumOfProducts
from opverify.oracle.ops.windows.faults.geometry import tap_positions, window_changes
from opverify.types.dtypes import Array


class Convolved(SumOfProducts):
    def __init__(self, trial: Trial, op: Convolution) -> None:
        self.op, self.is_transposed = op, isinstance(op, ConvTranspose)
        super().__init__(trial, op, (op.channels // op.groups, *op.kernel))

    def of(self, variant: Operator) -> Self:
        assert isinstance(variant, Convolution)
        return type(self)(self.trial, variant)

    def products(self, indices: Array) -> Array:
        op, depth = self.op, self.term_shape[0]
        image, filters, *outputs = np.unravel_index(indices, self.shape)
        if op.has_channels_last:
            *outputs, filters = filters, *outputs
        group, member = np.divmod(filters, self.shape[-1 if op.has_channels_last else 1] // op.groups)
        channels = group[:, None] * depth + np.arange(depth)
        positions, inside = tap_positions(op.slides, outputs, self.is_transposed)
        x = op.elements(0)[image[:, None, None], channels[:, :, None], *(each[:, None] for each in positions)]
        w = op.elements(1)[channels, member[:, None]] if self.is_transposed else op.elements(1)[filters]
        products = x.astype(np.float64) * w.reshape(x.shape).astype(np.float64)
        return np.where(inside[:, None], products, 0).reshape(len(indices), -1)

    def weighted(self, weights: Array) -> Operator | None:
        w = self.op.w.numpy()
        if self.is_transposed:
            weights = np.concatenate([weights] * self.op.groups)[:, None]
        return self.trial.variant({1: w * weights.astype(w.dtype)})

    def changes(self) -> Iterator[Change]:
        op = self.op
        x, w = op.x.numpy(), op.w.numpy()
        spatial, at = list(range(2, w.ndim)), op.factor_positions[1]
        yield Change("kernel_flipped", "the kernel is mirrored along every axis", {at: np.flip(w, tuple(spatial))})
        long_axes = [axis for axis in spatial if w.shape[axis] > 1]
        if len(long_axes) > 1:
            for axis in long_axes:
                yield Change("kernel_flipped", f"the kernel is mirrored along axis {axis}", {at: np.flip(w, axis)})
        for order in ([1, 0, *spatial], [0, 1, *spatial[::-1]], [0, *spatial, 1], [*spatial, 1, 0]):
            detail = f"W is read as if its axes were stored in the order {order}"
            yield Change("operand_transposed", detail, {at: stored_as(w, order)})
        if not op.has_channels_last:
            yield Change("channels_first_as_last", "X is read as channels-last", {0: stored_as(x, [0, *spatial, 1])})
        if len(x) > 1:
            yield Change("first_batch_reused", "every image reads the first of X", {0: np.broadcast_to(x[0], x.shape)})
        if op.groups > 1 and not op.has_channels_last:
            first_group = np.concatenate([x[:, : self.term_shape[0]]] * op.groups, 1)
            yield Change("first_group_reused", "every group reads the first group's channels", {0: first_group})
        if isinstance(op, Conv):
            yield from window_changes(op)
        yield from rounded_inputs(self.trial, op.factor_positions)


@suspects_of(Conv, ConvTranspose)
def convolution_suspects(op: Convolution, trial: Trial) -> Iterator[Suspect]:
    return Convolved(trial, op).all_suspects()

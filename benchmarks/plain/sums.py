"""Sums and matrix products in the orders that kernels use. All arithmetic is in the operands' own dtype."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from opverify.types.dtypes import Array

# Up to this many products are spelt out, which is quicker than a loop over the terms.
_MOST_LISTED_PRODUCTS = 1 << 23


@dataclass(frozen=True)
class Order:
    kind: Literal["library", "in order", "lanes", "blocks"]
    """`library` is numpy's pairwise sum, or BLAS."""
    width: int = 1

    def total(self, terms: Array, axes: Sequence[int] = (-1,)) -> Array:
        """Keeps the summed axes, with length 1."""
        summed = sorted(axis % terms.ndim for axis in axes)
        kept = [1 if axis in summed else length for axis, length in enumerate(terms.shape)]
        count = math.prod(terms.shape[axis] for axis in summed)
        rows = np.moveaxis(terms, summed, range(-len(summed), 0)).reshape(math.prod(kept), count)
        return self._row_totals(np.ascontiguousarray(rows)).reshape(kept)

    def mean(self, terms: Array, axes: Sequence[int]) -> Array:
        count = terms.dtype.type(math.prod(terms.shape[axis] for axis in axes))
        return np.asarray(self.total(terms, axes) / count)

    def _row_totals(self, rows: Array) -> Array:
        if self.kind == "library" or not rows.size:
            return np.asarray(rows.sum(-1))
        if self.kind == "in order" or rows.shape[1] <= self.width:
            return _in_order(rows, -1)
        blocks = self._blocks(rows)
        if self.kind == "lanes":
            return np.asarray(_in_order(blocks, -2).sum(-1))
        return _in_order(_in_order(blocks, -1), -1)

    def running_totals(self, rows: Array) -> Array:
        """Along the last axis: in order, or within blocks to which the earlier blocks' total is then added."""
        if self.width == 1 or rows.shape[-1] <= self.width or not rows.size:
            return np.cumsum(rows, -1)
        within = np.cumsum(self._blocks(rows), -1)
        within[..., 1:, :] += np.cumsum(within[..., :-1, -1:], -2)
        return within.reshape(*rows.shape[:-1], -1)[..., : rows.shape[-1]]

    def _blocks(self, rows: Array) -> Array:
        padding = [(0, 0)] * (rows.ndim - 1) + [(0, -rows.shape[-1] % self.width)]
        return np.pad(rows, padding).reshape(*rows.shape[:-1], -1, self.width)

    def matmul(self, a: Array, b: Array) -> Array:
        """Of stacks of matrices."""
        terms = a.shape[-1]
        if self.kind == "library" or not terms:
            return np.asarray(a @ b)
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if math.prod((*stack, a.shape[-2], terms, b.shape[-1])) <= _MOST_LISTED_PRODUCTS:
            return self.total(a[..., :, None, :] * b.swapaxes(-1, -2)[..., None, :, :])[..., 0]
        if self.kind == "lanes":
            parts = [slice(lane, None, self.width) for lane in range(min(self.width, terms))]
        else:
            parts = [slice(start, start + self.width) for start in range(0, terms, self.width)]
        return np.asarray(
            sum(np.ascontiguousarray(a[..., part]) @ np.ascontiguousarray(b[..., part, :]) for part in parts)
        )


ORDERS = (
    Order("library"),
    Order("library"),
    Order("in order"),
    Order("in order"),
    Order("lanes", 4),
    Order("lanes", 64),
    Order("blocks", 16),
    Order("blocks", 256),
)


def _in_order(terms: Array, axis: int) -> Array:
    return np.asarray(np.cumsum(terms, axis).take(-1, axis))

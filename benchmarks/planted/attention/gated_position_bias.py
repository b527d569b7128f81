"""GatedRelativePositionBias, and its faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted.numpy_kernel import F16, F32, Kernel, Step, mistake, plant, require, unchanged
from opverify.types.dtypes import Array

_OP = "com.microsoft.GatedRelativePositionBias"


@dataclass(frozen=True, kw_only=True)
class GatedBias(Kernel):
    gate_of: Callable[[Array], Array] = lambda columns: 2 * columns // len(columns)
    """The gate, 0 or 1, that each column of the projection is added to."""
    query_bias: Step = unchanged
    """Applied to the biases [head, channel]."""

    def GatedRelativePositionBias(self, query: Array, *others: Array, num_heads: int, **_: Any) -> Array:
        query_bias, rel_pos, weight, bias, eco_a, *offsets = others
        require(all(each is None for each in offsets), "batches that are not packed")
        by_head = query.reshape(*query.shape[:2], num_heads, -1) + self.query_bias(query_bias.reshape(num_heads, -1))
        projected, owners = by_head.swapaxes(1, 2) @ weight + bias, self.gate_of(np.arange(len(bias)))
        u, r = (1 / (1 + np.exp(-projected[..., owners == gate].sum(-1, keepdims=True))) for gate in range(2))
        return np.asarray((u * (r * eco_a - 1) + 2) * rel_pos)


_ALL = (
    mistake("the gates take alternate columns", "wrong_gate_order", gate_of=lambda columns: columns % 2),
    mistake("every head reads the first one's query bias", "wrong_broadcast", query_bias=lambda biases: biases[:1]),
)

FAULTS = [*plant(_OP, F32, GatedBias(), *_ALL), *plant(_OP, F16, GatedBias(), *_ALL)]

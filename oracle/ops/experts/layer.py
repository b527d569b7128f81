"""One of fc1, fc2 and fc3: a matrix and a bias for each expert."""

import math
from dataclasses import replace

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.core.node import Node
from opverify.oracle.ops.attention.dot_products import Vectors, dot_products
from opverify.oracle.ops.recurrences.shapes import require_shape
from opverify.types.dtypes import Array, Shape

_MOST_WEIGHTS = 1 << 19
"""In float64 at a time."""


class Layer:
    """Its weights are plain floats, [expert, row, term]."""

    def __init__(self, node: Node, name: str, experts: int, rows: int, terms: int) -> None:
        self.node, self.name, self.experts, self.rows, self.terms = node, name, experts, rows, terms
        self.weights_name, self.bias_name = f"{name}_experts_weights", f"{name}_experts_bias"
        self.stored, self.bias = node.input(self.weights_name), node.optional(self.bias_name)
        require_shape(node, self.weights_name, self.stored_shape)
        require_shape(node, self.bias_name, (experts, rows))

    @property
    def stored_shape(self) -> Shape:
        return self.experts, self.rows, self.terms

    @property
    def may_be_int8(self) -> bool:
        """Whether a kernel may quantise what it multiplies by the weights."""
        return False

    def holding(self, ones: Array) -> dict[str, Array]:
        """For a twin: the inputs that give every expert this matrix of 0 and 1."""
        return {self.weights_name: np.broadcast_to(ones, self.stored.shape)}

    def apply(self, x: Estimate, expert: int) -> tuple[Estimate, Array]:
        """The results for rows `x`, and their natural sizes."""
        shape = len(x.value), self.rows
        value, error, lengths = np.zeros(shape), np.zeros(shape), np.zeros(self.rows)
        if self.terms:
            left, step = Vectors.of(x), max(_MOST_WEIGHTS // self.terms, 1)
            for rows in (np.s_[start : start + step] for start in range(0, self.rows, step)):
                part, weights = self._products(x.precision, left, expert, rows)
                value[:, rows], error[:, rows] = part.value, part.error
                lengths[rows] = np.sqrt(np.vecdot(weights, weights))
        size = np.outer(np.linalg.norm(x.value, axis=1), lengths) / math.sqrt(max(self.terms, 1))
        dtype = self.node.input(0).dtype
        y = replace(x, value=value, error=error if x.precision.tracks_errors else 0.0, overflows=False).stored_as(dtype)
        if self.bias is None:
            return y, size
        bias = Estimate.read(x.precision, self.bias.numpy()[expert])
        # A sum that starts from the bias rounds at that size throughout.
        start = finite_or_zero(np.abs(bias.value)) * x.precision.ulp * math.sqrt(self.terms)
        return (y + bias.off_by(lambda: start)).stored_as(dtype), np.hypot(size, bias.value)

    def _products(self, precision: Precision, left: Vectors, expert: int, rows: slice) -> tuple[Estimate, Array]:
        """With some rows of an expert's weights, which are returned too."""
        weights = Estimate.read(precision, self.stored.numpy()[expert, rows])
        return dot_products(precision, left, Vectors.of(weights)), weights.value

"""MoE, and all that QMoE shares with it."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cache, partial

import numpy as np

from opverify.errors import NotCovered
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins, relative_twins
from opverify.oracle.ops.experts import cases
from opverify.oracle.ops.experts.activation import Activation
from opverify.oracle.ops.experts.layer import Layer
from opverify.oracle.ops.experts.mixture import Mixture
from opverify.oracle.ops.experts.routing import Routing
from opverify.oracle.ops.recurrences.shapes import require_rank, require_shape, within_range
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array

_MOST_SPARSE_EXPERTS = 64
"""Among ties, every ordered pair of them is tried. ONNX Runtime's sparse mixer takes 8 or 16."""
_TWIN_TERMS = 4
"""In each sum of a twin, at the most."""
_TWIN_EFFECT = 0.15
"""The least that one of so many terms changes its output by, through any of the activations."""


class MoE(Operator, ops=["com.microsoft.MoE"]):
    _actual: Array | None = None
    """A candidate's output, from which its choices among tied experts are found."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("input")
        if len(self.x.shape) not in (2, 3):
            node.refuse("input", f"must have rank 2 or 3, not shape {list(self.x.shape)}")
        self.tokens, self.hidden = math.prod(self.x.shape[:-1]), self.x.shape[-1]
        self.experts = require_rank(node, "router_probs", 2)[1]
        for name in ("router_probs", "router_weights"):
            require_shape(node, name, (self.tokens, self.experts))
        self.k = within_range(node, "k", 1, self.experts)
        self._normalises, self.is_sparse = node.flag("normalize_routing_weights"), node.flag("use_sparse_mixer")
        if self.is_sparse and self.k != 2:
            node.refuse("k", f"must be 2 with the sparse mixer, not {self.k}")
        if self.is_sparse and (self.experts > _MOST_SPARSE_EXPERTS or node.optional("router_weights")):
            cause = f"the sparse mixer is covered for up to {_MOST_SPARSE_EXPERTS} experts, without router_weights"
            raise NotCovered("attributes.use_sparse_mixer", cause)
        self.activation = Activation.of(node)
        self._read_layers()
        self.work = self.tokens * self.k * sum(layer.rows * layer.terms for layer in self.layers)
        self.outputs = [node.output(self.x.dtype, self.x.shape)]

    def _read_layers(self) -> None:
        node, parts = self.node, 2 if self.activation.fusion else 1
        require_rank(node, "fc1_experts_weights", 3)
        self.inter = self._rows_of_fc1() // parts
        self.first_layers = [self._layer("fc1", parts * self.inter, self.hidden)]
        self.last_layer = self._layer("fc2", self.hidden, self.inter)
        if node.optional("fc3_experts_weights") is not None:
            self.first_layers.append(self._layer("fc3", self.inter, self.hidden))
        elif any(node.optional(f"fc3_{part}") for part in ("experts_bias", "scales", "zero_points")):
            node.refuse("fc3_experts_weights", "is required with the other inputs of fc3")
        self.layers = [*self.first_layers, self.last_layer]

    def _rows_of_fc1(self) -> int:
        return self.node.input("fc1_experts_weights").shape[1]

    def _layer(self, name: str, rows: int, terms: int) -> Layer:
        return Layer(self.node, name, self.experts, rows, terms)

    @property
    def normalises(self) -> bool:
        return self._normalises

    def routing(self) -> Routing:
        logits, values = self.node.input("router_probs"), self.node.optional("router_weights")
        given = None if values is None else values.numpy()
        return Routing(logits.numpy().astype(np.float64), given, self.k, self.normalises, self.is_sparse)

    def settled_by(self, outputs: Sequence[Array]) -> Operator:
        settled = copy(self)
        fits = len(outputs) == 1 and outputs[0].shape == self.x.shape and outputs[0].dtype.name == self.x.dtype
        settled._actual = outputs[0] if fits else None
        return settled

    def redone(self, node: Node) -> Operator:
        other = super().redone(node)
        return other if self._actual is None else other.settled_by([self._actual])

    def answers(self) -> list[Answer]:
        shape = self.tokens, self.hidden
        mixture = Mixture(
            Precision.of(self.node, self.x.dtype),
            self.x.numpy().reshape(shape),
            self.first_layers,
            self.activation,
            self.last_layer,
            self.routing(),
            None if self._actual is None else self._actual.reshape(shape),
        )
        mixed, numbers = cache(mixture.mixed), np.arange(self.tokens).reshape(self.x.shape[:-1])

        def block(chunk: Chunk, bounded: bool) -> Block:
            return mixed(bounded).block(self.x.dtype, numbers[chunk[:-1]], chunk[-1])

        return [Answer(self.outputs[0], block, shares_work=True)]

    def twins(self) -> Twins | None:
        """Each row of weights has a few ones. Over the twins, those reach every term of every layer."""
        if not self.inter or not self.hidden or self.activation.beta < 0 or self.activation.limit < 1:
            return None
        needed = max(ceil_div(layer.terms, _TWIN_TERMS * min(self.inter, self.hidden)) for layer in self.layers)
        longest, is_coarse = max(self.inter, self.hidden), any(layer.may_be_int8 for layer in self.layers)
        return relative_twins(self.node, longest, needed, self._twin_inputs, _TWIN_EFFECT, is_coarse)

    def _twin_inputs(self, twin: int) -> Mapping[int, Array]:
        node, dtype = self.node, NUMPY_DTYPES[self.x.dtype]
        ones = partial(_diagonals, twin, min(self.inter, self.hidden))
        ranks = (np.arange(self.experts) + np.arange(self.tokens)[:, None] + twin) % self.experts
        inputs = {
            # The sums of the first layers then stay at 1 or below, and so within swiglu_limit.
            "input": np.full(self.x.shape, 1 / _TWIN_TERMS, dtype),
            "router_probs": np.where(ranks < self.k, 0, -8).astype(np.int8),
            "router_weights": np.ones(ranks.shape, np.int8),
        }
        for layer in self.layers:
            units = np.arange(layer.rows)
            if layer.name == "fc1" and self.activation.fusion:
                for part in self.activation.parts(self.inter):
                    units[part] = np.arange(self.inter)
            inputs |= layer.holding(ones(units, layer.terms))
            inputs[layer.bias_name] = np.zeros((self.experts, layer.rows), np.int8)
        given = {node.position(name): array for name, array in inputs.items() if node.optional(name)}
        return {position: array for position, array in given.items() if position is not None}

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        return cases.draw_moe(generator)


def _diagonals(twin: int, period: int, units: Array, terms: int) -> Array:
    """A row for each of `units`, with ones at a few terms that are `period` apart. Each twin takes the next few."""
    span = _TWIN_TERMS * period
    first = twin % ceil_div(terms, span) * span
    rows = np.zeros((period, terms), np.int8)
    positions = np.arange(first, min(first + span, terms))
    rows[positions % period, positions] = 1
    return np.asarray(rows[units % period])

"""Works out a mixture of experts, with the choices among ties that a candidate has made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.core.answer import Block
from opverify.oracle.ops.elementwise.base import UNDEFINED_RESULT
from opverify.oracle.ops.experts.activation import Activation
from opverify.oracle.ops.experts.layer import Layer
from opverify.oracle.ops.experts.routing import Routing
from opverify.oracle.ops.experts.ties import Contest
from opverify.types.dtypes import Array

_MOST_RESULTS = 1 << 20
"""Of one layer at a time."""
_MOST_CONTESTED_RESULTS = 1 << 23
_NEGLIGIBLE_WEIGHT = 1e-8
"""ONNX Runtime skips an expert that counts for no more than this."""


@dataclass
class Rows:
    """Outputs for some tokens."""

    y: Estimate
    size: Array
    is_undefined: Array
    """For each token, whether a NaN or an infinity came up on the way."""

    def block(self, dtype: str, tokens: Array, columns: slice) -> Block:
        """`tokens` is an array of their numbers, in the shape that the block is to have before its last axis."""
        block = self.y.rearranged(lambda part: part[tokens, columns]).block(dtype, self.size[tokens, columns])
        is_undefined = self.is_undefined[tokens, None]
        if is_undefined.any() and self.y.precision.node.reads(UNDEFINED_RESULT):
            return block.also_accepting(lambda actual: np.broadcast_to(is_undefined, actual.shape))
        return block


@dataclass
class Mixture:
    precision: Precision
    x: Array
    """[token, hidden]"""
    first_layers: Sequence[Layer]
    """fc1, and any fc3."""
    activation: Activation
    last_layer: Layer
    routing: Routing
    actual: Array | None
    """A candidate's output, in the shape of `x`."""

    def mixed(self, bounded: bool) -> Rows:
        precision, chosen = self.precision.tracking(bounded), self._chosen
        weights = self.routing.weights(precision, np.arange(len(self.x)), chosen).stored_as(self.x.dtype.name)
        weights = weights.off_by(lambda: np.abs(weights.value) * (np.abs(weights.value) <= _NEGLIGIBLE_WEIGHT))
        value, error, size = np.zeros((3, *self.x.shape))
        is_undefined = self.routing.is_undefined | ~np.isfinite(weights.value).all(1)
        for (tokens, slots), rows in self._each_expert(precision, chosen, np.ones(chosen.shape, bool)):
            weight = weights.rearranged(partial(_at, tokens, slots))
            term = rows.y * weight
            value[tokens] += term.value
            size[tokens] = np.hypot(size[tokens], rows.size * weight.value)
            is_undefined[tokens] |= rows.is_undefined
            if bounded:
                # Each of the additions rounds at no more than the sum of the terms' magnitudes.
                added = term.error + finite_or_zero(np.abs(term.value)) * precision.ulp * (self.routing.k - 1)
                error[tokens] += np.where(term.overflows, np.inf, added)
        return Rows(Estimate(precision, value, error), size, is_undefined)

    def _each_expert(
        self, precision: Precision, experts: Array, is_wanted: Array, first: int = 0
    ) -> Iterator[tuple[tuple[Array, Array], Rows]]:
        """`experts` has a row for each token from `first` on. Yields places in it, and the expert's outputs there."""
        rows, slots = np.nonzero(is_wanted)
        wanted = experts[rows, slots]
        by_expert = np.argsort(wanted, kind="stable")
        step = max(_MOST_RESULTS // max(self.first_layers[0].rows, self.last_layer.rows), 1)
        for places in np.split(by_expert, np.flatnonzero(np.diff(wanted[by_expert])) + 1):
            for batch in (places[start : start + step] for start in range(0, len(places), step)):
                x = Estimate.read(precision, self.x[first + rows[batch]])
                yield (rows[batch], slots[batch]), self._through_expert(x, int(wanted[batch[0]]))

    def _through_expert(self, x: Estimate, expert: int) -> Rows:
        results = [layer.apply(x, expert)[0] for layer in self.first_layers]
        is_undefined, is_lost = np.zeros((2, len(x.value)), bool)
        for result in results:
            is_undefined |= ~np.isfinite(result.value).all(1)
            is_lost |= np.broadcast_to(np.isinf(result.error) | result.overflows, result.value.shape).any(1)
        results = [replace(each, error=finite_or_zero(np.asarray(each.error)), overflows=False) for each in results]
        if self.activation.fusion:
            parts = self.activation.parts(self.last_layer.terms)
            results = [results[0].rearranged(partial(_columns, part)) for part in parts]
        activated = self.activation.apply(results[0], results[1] if len(results) > 1 else None, self.x.dtype.name)
        y, size = self.last_layer.apply(activated, expert)
        y = y.off_by(lambda: np.where(is_lost[:, None], np.inf, 0))
        return Rows(y, size, is_undefined | ~np.isfinite(y.value).all(1))

    @cached_property
    def _chosen(self) -> Array:
        """[token, k]"""
        ranking, k = self.routing.ranking, self.routing.k
        chosen = ranking[:, :k].copy()
        if self.actual is None or not (is_contested := self.routing.contested(self.precision)).any():
            return chosen
        is_open = np.asarray(is_contested.any(1))
        is_possible = (is_contested | (np.arange(ranking.shape[1]) < k)) & is_open[:, None]
        # Ranks are in order, so a token's possible experts are its first few.
        counts, hidden = is_possible.sum(1), self.x.shape[1]
        step = max(_MOST_CONTESTED_RESULTS // (counts.max() * hidden), 1)
        for first in range(0, len(chosen), step):
            batch = np.s_[first : first + step]
            outputs, sizes = self._possible_outputs(ranking[batch], is_possible[batch], first)
            for row in np.flatnonzero(is_open[batch]):
                token = first + int(row)
                sure = int(np.argmax(is_contested[token]))
                chosen[token] = self._choice(token, outputs[row, : counts[token]], sizes[row], sure)
        return chosen

    def _possible_outputs(self, ranking: Array, is_possible: Array, first: int) -> tuple[Array, Array]:
        """[token, rank, hidden], and the largest natural sizes over the ranks."""
        outputs = np.zeros((len(ranking), is_possible.sum(1).max(), self.x.shape[1]))
        sizes = np.full(outputs.shape[::2], np.finfo(np.float32).smallest_subnormal, np.float64)
        if is_possible.any():
            for places, rows in self._each_expert(self.precision.tracking(False), ranking, is_possible, first):
                outputs[places] = rows.y.value
                sizes[places[0]] = np.maximum(sizes[places[0]], finite_or_zero(rows.size + np.abs(rows.y.value)))
        return outputs, sizes

    def _choice(self, token: int, outputs: Array, sizes: Array, sure: int) -> Array:
        assert self.actual is not None
        routing, experts = self.routing, self.routing.ranking[token, : len(outputs)]

        def weights(choices: Array) -> Array:
            return routing.weights(self.precision.tracking(False), np.full(len(choices), token), experts[choices]).value

        actual = self.actual[token].astype(np.float64)
        contest = Contest(outputs, sizes, experts, routing.logits[token, experts], sure, routing.k, weights, actual)
        if not routing.is_sparse:
            return np.asarray(experts[contest.search()])
        pairs = np.array(list(permutations(range(len(outputs)), 2)))
        return np.asarray(experts[contest.closest(pairs[pairs[:, 0] == 0] if sure else pairs)])


def _at(tokens: Array, slots: Array, part: Array) -> Array:
    return np.asarray(part[tokens, slots, None])


def _columns(columns: slice, part: Array) -> Array:
    return part[:, columns]

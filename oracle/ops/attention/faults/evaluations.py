"""Attention as kernels compute it that have a fault in their loop over the keys, or in their choice of a head."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.compute.jit import compiled
from opverify.oracle.ops.attention.description import Stage
from opverify.oracle.ops.attention.evaluation import Evaluation, Part
from opverify.oracle.ops.attention.scores import Tile
from opverify.types.dtypes import Array

Marks = Callable[[Array, int], Array]
"""Marks some positions, given the number of keys that the sequence has."""


def with_heads(choose: Callable[[int], int]) -> type[Evaluation]:
    """`choose` gives the head of keys and values for a query head."""

    class WrongHeads(Evaluation):
        def tiles(self, sequence: int, heads: range, queries: range) -> Iterator[Tile]:
            for head in heads:
                yield from super().tiles(sequence, range(head, head + 1), queries)

        def key_head(self, head: int) -> int:
            return choose(head)

    return WrongHeads


def skipping(marks: Marks) -> type[Evaluation]:
    class Skipping(Evaluation):
        def masked(self, tile: Tile, scores: Estimate) -> tuple[Estimate, Array]:
            scores, hidden = super().masked(tile, scores)
            is_skipped = marks(np.array(tile.keys, int), int(self.attention.sequences.key_end[tile.sequence]))
            return replace(scores, value=np.where(is_skipped, -np.inf, scores.value)), hidden | is_skipped

    return Skipping


def with_zero_keys(count: Callable[[int], int]) -> type[Evaluation]:
    """Idle lanes take part with a key and a value of zeros. `count` gives their number from that of the keys."""

    class ZeroKeys(Evaluation):
        def output(self, tile: Tile, channels: slice, bounded: bool) -> Part:
            idle = count(int(self.attention.sequences.key_end[tile.sequence]))
            total = _log_total(self.scores(tile, Stage.MASKED, False).estimate.value)
            return _scaled(super().output(tile, channels, bounded), 1 / (1 + idle * np.exp(-total)))

    return ZeroKeys


def unrescaled(step: int, in_sums: bool, in_total: bool) -> type[Evaluation]:
    """An online softmax over `step` keys at a time, which leaves what it has gathered as it is when the peak rises.

    It may forget to rescale the sums of weighted values, the total of the weights, or both.
    """

    def lowered(tile: Tile, scores: Array) -> Array:
        """Each score less the peak so far."""
        last_of_step = (np.array(tile.keys, int) // step + 1) * step - 1 - tile.keys.start
        peaks = np.maximum.accumulate(scores, -1)[..., np.minimum(last_of_step, len(tile.keys) - 1)]
        return np.asarray(scores - finite_or_zero(peaks))

    class Unrescaled(Evaluation):
        def masked(self, tile: Tile, scores: Estimate) -> tuple[Estimate, Array]:
            scores, hidden = super().masked(tile, scores)
            return replace(scores, value=lowered(tile, scores.value)) if in_sums else scores, hidden

        def output(self, tile: Tile, channels: slice, bounded: bool) -> Part:
            part = super().output(tile, channels, bounded)
            if in_sums and in_total:
                return part
            scores = super().masked(tile, self.scores(tile, Stage.CAPPED, False).estimate)[0].value
            excess = (
                _log_total(lowered(tile, scores)) - _log_total(scores) + scores.max(-1, keepdims=True, initial=-np.inf)
            )
            return _scaled(part, np.exp(finite_or_zero(excess if in_sums else -excess)))

    return Unrescaled


def with_stale_scores(step: int) -> type[Evaluation]:
    """An online softmax whose scores are added onto the last step's weights, which the same variable held."""

    class StaleScores(Evaluation):
        def masked(self, tile: Tile, scores: Estimate) -> tuple[Estimate, Array]:
            scores, hidden = super().masked(tile, scores)
            rows = scores.value.astype(np.float64, order="C")
            _add_stale_weights(rows.reshape(math.prod(rows.shape[:-1]), len(tile.keys)), tile.keys.start, step)
            return replace(scores, value=rows), hidden

    return StaleScores


@compiled
def _add_stale_weights(rows: Array, first_key: int, step: int) -> None:
    """In place. Each step depends on the one before, and a long cache has 100,000 of them."""
    for row in rows:
        weights, log_total = np.zeros(step), -np.inf
        for start in range(-(first_key % step), len(row), step):
            keys = range(max(start, 0), min(start + step, len(row)))
            for key in keys:
                row[key] += weights[key - start]
                log_total = np.logaddexp(log_total, row[key])
            for key in keys:
                weights[key - start] = np.exp(row[key] - (log_total if np.isfinite(log_total) else 0.0))


def _log_total(scores: Array) -> Array:
    return np.asarray(np.logaddexp.reduce(scores, -1, keepdims=True))


def _scaled(part: Part, factors: Array) -> Part:
    # The factors come from totals that a kernel rounds as it rounds the right one, so the error doubles.
    estimate = part.estimate
    return replace(part, estimate=replace(estimate, value=estimate.value * factors, error=2 * estimate.error * factors))

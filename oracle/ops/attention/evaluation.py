"""Computes attention a tile at a time, and puts the tiles together."""

import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, joined
from opverify.oracle.bounds.precision import SHORT_FLOATS, Precision
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sampled_replays import SampledReplays
from opverify.oracle.compute.chunks import THREADS, as_slice, runs
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.ops.attention.description import Attention, Stage
from opverify.oracle.ops.attention.head import Head
from opverify.oracle.ops.attention.operands import Operands
from opverify.oracle.ops.attention.scores import (
    Tile,
    capped_scores,
    keys_in_reach,
    masked_scores,
    scaled_scores,
)
from opverify.oracle.ops.attention.weighting import Rounded, Weights
from opverify.types.dtypes import Array, Shape, float_info

_TILE_SCORES = 1 << 17
"""So many scores, with their temporaries, stay in the cache."""
_FEWEST_ROWS = 32
"""A product with fewer rows spends its time on reading the keys."""
_MOST_SCORES, _KEY_ELEMENTS_PER_SCORE = 1 << 20, 16
"""Yet all threads together hold no more scores than that, or than take about as much memory as the keys and values."""
_HEADS_KEPT = max(THREADS, 2)
"""Neighbouring chunks use the same keys and values, and each thread is at work on a chunk."""
_LEAST_REPLAY_COST = 2048
"""Listing the terms of one sum takes as long as replaying this many."""
Place = tuple[int, int, int, int]
"""Sequence, head, query, channel."""


@dataclass(frozen=True)
class Part:
    """The results of a tile, [head, query, channel or key]."""

    estimate: Estimate
    size: Array | None
    is_empty: Array | bool = False
    """[head, query, 1]: marks the queries that see no key."""
    hidden: Array | bool = False


class Evaluation:
    """The diagnosis overrides the public methods, to compute attention as faulty kernels do."""

    def __init__(
        self, node: Node, attention: Attention, dtype: str, place_of: Callable[[tuple[int, ...]], Place]
    ) -> None:
        """`place_of` takes the index of an element of the output that is being judged."""
        self._node = node
        self.attention = attention
        self._dtype = dtype
        self._place_of = place_of
        self._operands = Operands(node, attention, dtype)
        # Heads are large, so no cycle of references may keep them until the next collection.
        self._weak_self: Evaluation = weakref.proxy(self)
        self._head = lru_cache(_HEADS_KEPT)(partial(Evaluation._prepare, self._weak_self))
        self._largest = cache(self._operands.largest_magnitudes)

    def release_heads(self) -> None:
        """An evaluation may outlive its work, while those under other readings prepare heads of their own."""
        self._head.cache_clear()

    def tiles(self, sequence: int, heads: range, queries: range) -> Iterator[Tile]:
        """Covers those of the queries that are real."""
        attention, group = self.attention, self.attention.group
        queries = range(queries.start, min(queries.stop, int(attention.sequences.queries[sequence])))
        keys = max(len(self._keys_of(sequence, queries)), 1)
        most_rows = max(max(_MOST_SCORES, self._key_elements // _KEY_ELEMENTS_PER_SCORE) // (_HEADS_KEPT * keys), 1)
        rows = max(_TILE_SCORES // keys, min(_FEWEST_ROWS, most_rows))
        for first in range(heads.start - heads.start % group, heads.stop, group):
            of_group = range(max(first, heads.start), min(first + group, heads.stop))
            for cut in runs(len(of_group), 1, max(rows, most_rows)):
                sharing = of_group[cut]
                step = math.ceil(rows / len(sharing))
                for start in range(0, len(queries), step):
                    some = queries[start : start + step]
                    yield Tile(sequence, sharing, some, self._keys_of(sequence, some))

    @cached_property
    def _key_elements(self) -> int:
        key = self.attention.key
        return sum(math.prod(each.shape) for each in (key.new, key.past) if each)

    def _keys_of(self, sequence: int, queries: range) -> range:
        """Scores that are put out before the mask are needed of every key."""
        attention = self.attention
        if attention.scores is not None and attention.scores.stage < Stage.MASKED:
            return range(int(attention.sequences.past[sequence] + attention.sequences.new[sequence]))
        return keys_in_reach(attention, sequence, queries)

    def output(self, tile: Tile, channels: slice, bounded: bool) -> Part:
        head = self._head_of(tile, bounded)
        weights, _ = self._weights(tile, bounded)
        losses = (partial(self._losses, tile, channels), partial(self._losses, tile, None))
        mean, size = weights.mean(head, tile.keys, channels, losses)
        return _as_part(tile, mean, size, weights.is_empty)

    def scores(self, tile: Tile, stage: Stage, bounded: bool) -> Part:
        if stage is Stage.PROBABILITIES:
            weights, hidden = self._weights(tile, bounded)
            probabilities, size = weights.probabilities(partial(self._losses, tile, None))
            part = _as_part(tile, probabilities, size, weights.is_empty)
            # Even in a row that is NaN, a hidden key has no weight.
            return replace(
                part, estimate=replace(part.estimate, value=np.where(hidden, 0, part.estimate.value)), hidden=hidden
            )
        scores = self._scaled(tile, bounded)
        if stage >= Stage.CAPPED:
            scores = capped_scores(self.attention, scores)
        if stage < Stage.MASKED:
            return Part(scores, None)
        scores, hidden = self.masked(tile, scores)
        return Part(scores, None, hidden=hidden)

    def may_be_non_finite(self, tile: Tile, part: Part) -> Array | bool:
        """[head, query, 1]: the rows in which a reading lets a NaN or an infinity stand in for any element.

        A kernel that masks by adding, or multiplies by a weight of zero, spreads them from keys that no query sees.
        """
        queries, keys, values = self._largest(tile.sequence, self.key_head(tile.heads.start))
        is_spoilt = ~np.isfinite(part.estimate.value) & ~np.asarray(part.hidden)
        is_open = is_spoilt.any(-1, keepdims=True) | (not math.isfinite(queries + keys + values))
        largest_score = queries * keys * self.attention.query.new.width * max(abs(self.attention.scale), 1)
        if self.precision.largest < largest_score < math.inf and self.precision.may_break_down():
            return True
        return bool(is_open.any()) and self._node.reads(NON_FINITE_SPREADS) and np.asarray(is_open)

    def values(self, tile: Tile, channels: slice | Array) -> Array:
        """[key, channel], with 0 for any that is not finite."""
        stretches = self._head_of(tile, False).values(tile.keys)
        return np.concatenate([values.finite[wanted, channels] for values, wanted, _ in stretches])

    def key_head(self, head: int) -> int:
        """The head of keys and values that a query head uses."""
        return head // self.attention.group

    @cached_property
    def precision(self) -> Precision:
        """A softmax in 16 bits may be computed in them, whatever the tensors' dtype is."""
        named = self.attention.softmax_dtype
        if named in SHORT_FLOATS and (of_softmax := Precision.of(self._node, named)).is_short:
            return of_softmax
        return Precision.of(self._node, self._dtype)

    @cached_property
    def _rounded(self) -> Rounded:
        attention, precision = self.attention, self.precision
        operands = (attention.query, attention.key, attention.value)
        are_kept = any(each.quantisation or not self._operands.is_copied(each) for each in operands)
        # WGSL allows tanh, sin and cos large absolute errors.
        has_functions = bool(attention.softcap) or (attention.rotary is not None and not attention.rotary.has_tables)
        is_coarse = precision.is_short or has_functions or (are_kept and self._dtype in SHORT_FLOATS)
        if attention.softmax_dtype is None:
            return Rounded(is_coarse=is_coarse)
        kinds = [float_info(dtype) for dtype in (attention.softmax_dtype, self._dtype)]
        roundoff = max(float(kind.eps) for kind in kinds) / 2
        underflow = max(float(kind.smallest_subnormal) for kind in kinds)
        return Rounded(roundoff, underflow, is_coarse or roundoff > precision.roundoff)

    def _head_of(self, tile: Tile, bounded: bool) -> Head:
        return self._head(tile.sequence, self.key_head(tile.heads.start), bounded)

    def _prepare(self, sequence: int, head: int, bounded: bool) -> Head:
        positions = self._keys_of(sequence, range(int(self.attention.sequences.queries[sequence])))
        return Head(self.attention, self._operands, (sequence, head), positions, self.precision.tracking(bounded))

    def _scaled(self, tile: Tile, bounded: bool) -> Estimate:
        head, precision = self._head_of(tile, bounded), self.precision.tracking(bounded)
        tokens = np.arange(tile.queries.start, tile.queries.stop)
        sequences = np.full(tokens.shape, tile.sequence)
        queries = joined(
            [self._operands.new(self.attention.query, each, sequences, tokens, precision) for each in tile.heads]
        )
        return scaled_scores(self.attention, tile, queries, head.keys(tile.keys))

    def masked(self, tile: Tile, scores: Estimate) -> tuple[Estimate, Array]:
        exists = self._head_of(tile, scores.precision.tracks_errors).exists(tile.keys)
        return masked_scores(self._node, self.attention, tile, scores, exists)

    def _weights(self, tile: Tile, bounded: bool) -> tuple[Weights, Array]:
        """With a row for each head and query. Also gives the marks of the hidden keys."""
        attention, (heads, queries, keys) = self.attention, tile.shape
        scores, hidden = self.masked(tile, capped_scores(attention, self._scaled(tile, bounded)))
        counts = np.broadcast_to(keys - np.count_nonzero(hidden, -1), (heads, queries)).reshape(-1, 1)
        sinks = np.zeros((heads * queries, 1)) if attention.has_zero_sink else None
        if attention.sinks is not None:
            given = self._node.input(attention.sinks).numpy()[as_slice(tile.heads)]
            sinks = np.repeat(given.astype(np.float64), queries)[:, None]
        rows = scores.rearranged(lambda part: part.reshape(heads * queries, keys))
        return Weights(rows, counts, sinks, self._rounded), hidden

    def _losses(self, tile: Tile, channels: slice | None, total: Array, norm: Array) -> Losses:
        """Of the sums of weighted values in these `channels`, or else of the sums of the weights."""
        replays = self._replays_of_weights if channels is None else self._replays_of_values
        chunk = (
            slice(tile.sequence, tile.sequence + 1),
            as_slice(tile.heads),
            as_slice(tile.queries),
            channels or slice(0, 1),
        )
        shape = (1, *tile.shape[:2], -1)
        losses = replays.over(chunk, total.reshape(shape), norm.reshape(shape))
        return Losses(*(each.reshape(total.shape) for each in losses.arrays))

    @cached_property
    def _replays_of_weights(self) -> SampledReplays:
        return self._replays(with_values=False)

    @cached_property
    def _replays_of_values(self) -> SampledReplays:
        return self._replays(with_values=True)

    def _replays(self, with_values: bool) -> SampledReplays:
        attention, look = self.attention, self._node.second_look
        assert look is not None
        sequences = attention.sequences
        shape = (
            *attention.output.shape[:2],
            int(sequences.queries.max()),
            attention.output.width if with_values else 1,
        )
        places = (self._place_of(index) for index in look.suspects)
        suspects = tuple(
            tuple(min(at, length - 1) for at, length in zip(place, shape, strict=True)) for place in places
        )
        precision = replace(self.precision, node=self._node.looked_at_again(replace(look, suspects=suspects)))
        longest = max(len(self._keys_of(each, range(count))) for each, count in enumerate(sequences.queries)) + 1
        listing = partial(Evaluation._terms, self._weak_self, shape, longest, with_values)
        return SampledReplays(precision, listing, shape, max(longest, _LEAST_REPLAY_COST), may_be_scaled=True)

    def _terms(self, shape: Shape, longest: int, with_values: bool, positions: Array) -> Array:
        """[term, sum], for the sums at these flat positions of `shape`."""
        terms = np.zeros((longest, positions.size))
        rows, channels = np.divmod(positions, shape[3])
        for row in np.unique(rows):
            sequence, head, query = map(int, np.unravel_index(row, shape[:3]))
            for tile in self.tiles(sequence, range(head, head + 1), range(query, query + 1)):
                of_row = self._weights(tile, False)[0].terms.T
                if with_values:
                    of_row = of_row[: len(tile.keys)] * self.values(tile, channels[rows == row])
                terms[: len(of_row), rows == row] = of_row
        return terms


def _as_part(tile: Tile, rows: Estimate, size: Array | None, is_empty: Array) -> Part:
    def shaped(part: Array) -> Array:
        return part.reshape(*tile.shape[:2], part.shape[1])

    return Part(rows.rearranged(shaped), None if size is None else shaped(size), shaped(is_empty))

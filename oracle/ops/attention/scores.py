"""The scores of a tile: some queries of one sequence, for heads that share their keys."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero, joined
from opverify.oracle.core.node import Node
from opverify.oracle.ops.attention.description import Attention, ScoreTable, Sparsity
from opverify.oracle.ops.attention.dot_products import Vectors, dot_products
from opverify.types.dtypes import Array


@dataclass(frozen=True)
class Tile:
    sequence: int
    heads: range
    queries: range
    keys: range
    """Positions."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.heads), len(self.queries), len(self.keys)


def keys_in_reach(attention: Attention, sequence: int, queries: range) -> range:
    """The positions that the windows of these queries span."""
    sequences, masking = attention.sequences, attention.masking
    position = int(sequences.query_position[sequence])
    start, stop = int(sequences.past_from[sequence]), int(sequences.key_end[sequence])
    if masking.before is not None:
        start = max(start, position + queries.start - masking.before)
    if masking.after is not None:
        stop = min(stop, position + queries.stop + masking.after)
    start = min(start, int(sequences.key_end[sequence]))
    return range(start, max(start, stop))


def scaled_scores(attention: Attention, tile: Tile, queries: Estimate, keys: Iterable[Vectors]) -> Estimate:
    """[head, query, key], from queries [head * query, channel]."""
    precision, left = queries.precision, Vectors.of(queries)
    scores = joined([dot_products(precision, left, some, attention.scale) for some in keys], axis=1)
    error = np.reshape(scores.error, tile.shape) if precision.tracks_errors else 0.0
    return Estimate(precision, scores.value.reshape(tile.shape), error)


def capped_scores(attention: Attention, scores: Estimate) -> Estimate:
    return functions.tanh(scores / attention.softcap) * attention.softcap if attention.softcap else scores


def masked_scores(
    node: Node, attention: Attention, tile: Tile, scores: Estimate, exists: Array
) -> tuple[Estimate, Array]:
    """The scores with minus infinity at the hidden keys, and the marks of those. `scores` is written over.

    `exists` is False for each key that has no place in the cache.
    """
    masking, precision = attention.masking, scores.precision
    hidden = _out_of_sight(node, attention, tile) | ~exists
    addends = []
    if masking.bias is not None:
        addends.append(_part_of(node, masking.bias, tile).astype(np.float64))
    if (is_filtered := _filtered(node, attention, tile)) is not None:
        addends.append(np.where(is_filtered, masking.filter_value, 0))
    value, error = scores.value, scores.error
    for addend in addends:
        hidden = hidden | (addend == -np.inf)
        value += addend
        if precision.tracks_errors:
            # The addend may be rounded first, or be what the products are added to.
            error += precision.ulp * (np.abs(finite_or_zero(value)) + np.abs(finite_or_zero(addend)))
    if not hidden.any():
        return replace(scores, error=error), hidden
    np.copyto(value, -np.inf, where=hidden)
    if isinstance(error, np.ndarray):
        np.copyto(error, 0, where=hidden)
    overflows = scores.overflows is not False and np.asarray(scores.overflows & ~hidden)
    return Estimate(precision, value, error, overflows), hidden


def _out_of_sight(node: Node, attention: Attention, tile: Tile) -> Array:
    """Where positions alone hide a key. It broadcasts to the tile."""
    masking, sequences = attention.masking, attention.sequences
    keys = np.arange(tile.keys.start, tile.keys.stop)
    positions = sequences.query_position[tile.sequence] + np.arange(tile.queries.start, tile.queries.stop)[:, None]
    hidden = keys >= sequences.key_end[tile.sequence]
    if masking.before is not None:
        hidden = hidden | (keys < positions - masking.before)
    if masking.after is not None:
        hidden = hidden | (keys > positions + masking.after)
    if masking.sparsity is not None:
        hidden = hidden | ~_in_kept_blocks(node, masking.sparsity, tile, positions[:, 0], keys)
    return np.asarray(hidden)


def _in_kept_blocks(node: Node, sparsity: Sparsity, tile: Tile, positions: Array, keys: Array) -> Array:
    starts, columns = (node.input(name).numpy() for name in ("block_row_indices", "block_col_indices"))
    kept = np.empty(tile.shape, bool)
    rows = positions // sparsity.block
    for index, head in enumerate(tile.heads):
        layout = head % sparsity.layouts
        for row in np.unique(rows):
            listed = columns[layout, starts[layout, row] : starts[layout, row + 1]]
            kept[index, rows == row] = np.isin(keys // sparsity.block, listed)
    return kept


def _filtered(node: Node, attention: Attention, tile: Tile) -> Array | None:
    masking = attention.masking
    if masking.mask is not None:
        return np.asarray(~(_part_of(node, masking.mask, tile) > 0))
    if masking.unpadded is not None:
        start, end = masking.unpadded[tile.sequence]
        keys = np.arange(tile.keys.start, tile.keys.stop)
        return np.asarray((keys < start) | (keys >= end))
    return None


def _part_of(node: Node, table: ScoreTable, tile: Tile) -> Array:
    """The table's elements that broadcast to the tile. Columns past its end are zeros; those keys are hidden."""
    tensor = node.input(table.source)
    columns = min(len(tile.keys), tensor.shape[-1] - tile.keys.start) if table.strides[3] else len(tile.keys)
    shape = [length if stride else 1 for length, stride in zip(tile.shape[:2], table.strides[1:3], strict=True)]
    if columns <= 0 or not math.prod(tile.shape):
        return np.zeros((*shape, len(tile.keys)))
    corner = (tile.sequence, tile.heads.start, tile.queries.start, tile.keys.start)
    flat = tensor.numpy().ravel()[table.offset + np.dot(corner, table.strides) :]
    strides = [stride * flat.itemsize for stride in table.strides[1:]]
    part = np.lib.stride_tricks.as_strided(flat, (*shape, columns), strides, writeable=False)
    return part if columns == len(tile.keys) else np.pad(part, [(0, 0), (0, 0), (0, len(tile.keys) - columns)])

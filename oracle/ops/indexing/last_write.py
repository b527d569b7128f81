"""Scatters without a reduction. If an index is repeated, its last write wins."""

import threading
from functools import cache

import numpy as np

from opverify.oracle.compute.arrays import same_values
from opverify.oracle.compute.chunks import Chunk, split, within
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import ANY_DUPLICATE
from opverify.oracle.ops.indexing.writes import Offsets, Writes, flat_range
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import TensorType


def scattered(node: Node, output: TensorType, flat: Array, updates: Array, grid: Shape, offsets: Offsets) -> Answer:
    """Writes `updates` [slot, element] into `flat`. `grid` and `offsets` are as for `Writes.sorted`."""
    # Seen as one opaque item, a slice moves whole.
    item = np.dtype((np.void, updates.shape[1] * updates.itemsize))
    slices, items = flat.view(item), np.ascontiguousarray(updates).view(item).ravel()

    def writes_of(chunk: Chunk) -> tuple[Array, Array]:
        targets, own = offsets(chunk).ravel(), items[flat_range(chunk, grid)]
        return (targets, own) if targets.min() >= 0 else (targets[targets >= 0], own[targets >= 0])

    def loses_a_write(chunk: Chunk) -> bool:
        targets, own = writes_of(chunk)
        return slices.take(targets).tobytes() != own.tobytes()

    chunks = list(split((*grid, updates.shape[1]), uncut=[len(grid)]))
    for chunk in chunks:
        # `put` is a plain loop; an indexed assignment promises no order.
        slices.put(*writes_of(chunk[:-1]))
    values = flat.reshape(output.shape)
    if not (any(loses_a_write(chunk[:-1]) for chunk in chunks) and node.reads(ANY_DUPLICATE)):
        return Answer.whole(output, values)
    sorting, sorted_writes = threading.Lock(), cache(lambda: Writes.sorted(updates, grid, offsets))

    def block(chunk: Chunk, bounded: bool) -> Block:
        def is_another_write(actual: Array) -> Array:
            with sorting:
                writes = sorted_writes()
            accepted, given = np.zeros(actual.size, bool), actual.ravel()
            for positions, written in writes.into(flat_range(chunk, output.shape)):
                accepted[positions[same_values(given[positions], written)]] = True
            return accepted.reshape(actual.shape)

        return Block(within(values, chunk), also_right=is_another_write)

    return Answer(output, block)

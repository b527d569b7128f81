"""Scatters by flat index. If an index is repeated, its last write wins."""

import numpy as np

from opverify.oracle.compute.arrays import same_values
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import ANY_DUPLICATE
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType


def scattered(node: Node, output: TensorType, flat: Array, targets: Array, updates: Array) -> Answer:
    """Writes `updates` into `flat` at `targets`, all of which are in range."""
    # `put` is a plain loop; an indexed assignment promises no order.
    flat.put(targets, updates)
    values = flat.reshape(output.shape)
    bits = f"u{flat.itemsize}"
    lost = flat.view(bits).take(targets) != updates.view(bits)
    if not (lost.any() and node.reads(ANY_DUPLICATE)):
        return Answer.whole(output, values)
    # Sorted by target, so that each chunk can find the writes that were overwritten in it.
    order = np.argsort(targets[lost])
    lost_targets, lost_updates = targets[lost][order], updates[lost][order]

    def block(chunk: Chunk, bounded: bool) -> Block:
        def is_another_write(actual: Array) -> Array:
            first = np.ravel_multi_index([part.start for part in chunk], output.shape)
            here = slice(*np.searchsorted(lost_targets, [first, first + actual.size]))
            positions, written = lost_targets[here] - first, lost_updates[here]
            accepted = np.zeros(actual.size, bool)
            accepted[positions[same_values(actual.ravel()[positions], written)]] = True
            return accepted

        return Block(values[chunk], also_right=is_another_write)

    return Answer(output, block)

"""Keeps the blocks of a costly output.

Unless it simply passes, the test of usability, the verdict and the diagnosis each ask for it again.
"""

import threading
from dataclasses import replace

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading

_MOST_BYTES = 200 << 20
"""Blocks that come after these are computed anew each time."""
_Place = tuple[tuple[int, int], ...]


class Memory:
    """Serves one output of one case, under any readings."""

    def __init__(self) -> None:
        self._blocks: dict[_Place, dict[frozenset[Reading], Block]] = {}
        self._bytes_left = _MOST_BYTES
        self._lock = threading.Lock()

    def keeping(self, node: Node, answer: Answer) -> Answer:
        if not answer.is_costly or node.second_look is not None:
            return answer

        def block(chunk: Chunk, bounded: bool) -> Block:
            place = tuple((cut.start, cut.stop) for cut in chunk)
            kept = self._blocks.get(place, {}).get(node.readings)
            # What a block with bounds leaves open is not left open under a tolerance.
            if kept is not None and (bounded or kept.also_right is None):
                return kept if bounded else Block(kept.values)
            computed = answer.block(chunk, bounded)
            if bounded:
                self._keep(place, node.readings, computed)
            return computed

        return replace(answer, block=block)

    def _keep(self, place: _Place, readings: frozenset[Reading], block: Block) -> None:
        """A chunk keeps its block under the first readings, which are the case's own, and under the latest."""
        with self._lock:
            if place in self._blocks:
                own, first = next(iter(self._blocks[place].items()))
                # Most readings change only the bounds, so the values are kept once.
                if np.array_equal(first.values, block.values):
                    block.values = first.values
                    self._blocks[place] = {own: first, readings: block}
            elif (size := _bytes_when_full(block)) <= self._bytes_left:
                self._blocks[place] = {readings: block}
                self._bytes_left -= size


def _bytes_when_full(block: Block) -> int:
    """Of the values, and of two sets of bounds and sizes."""
    return block.values.nbytes + 2 * sum(np.asarray(each).nbytes for each in (block.bound, block.size))

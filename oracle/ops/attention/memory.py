"""Keeps the blocks of a costly output.

Unless it simply passes, the test of usability, the verdict and the diagnosis each ask for it again.
"""

from dataclasses import dataclass, replace

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shelf import Shelf
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading


@dataclass
class _Blocks:
    """Of one chunk: its block under the first readings, which are the case's own, and under the latest."""

    by_readings: dict[frozenset[Reading], Block]
    nbytes: int

    def add(self, readings: frozenset[Reading], block: Block) -> None:
        own, first = next(iter(self.by_readings.items()))
        # Most readings change only the bounds, so the values and their sizes are kept once.
        if np.array_equal(first.values, block.values) and np.array_equal(
            np.asarray(first.size), np.asarray(block.size)
        ):
            block.values, block.size = first.values, first.size
            self.by_readings = {own: first, readings: block}


class Memory:
    """Serves one output of one case, under any readings."""

    def __init__(self, node: Node) -> None:
        self._shelf: Shelf[_Blocks] = Shelf(node.need)

    def keeping(self, node: Node, answer: Answer) -> Answer:
        if not answer.is_costly or node.second_look is not None:
            return answer

        def block(chunk: Chunk, bounded: bool) -> Block:
            place = tuple((cut.start, cut.stop) for cut in chunk)
            blocks = self._shelf.find(place)
            kept = blocks.by_readings.get(node.readings) if blocks else None
            # What a block with bounds leaves open is not left open under a tolerance.
            if kept is not None and (bounded or kept.also_right is None):
                return kept if bounded else Block(kept.values)
            computed = answer.block(chunk, bounded)
            if bounded and blocks:
                blocks.add(node.readings, computed)
            elif bounded:
                arrays = (computed.values, computed.size, computed.bound, computed.bound)
                nbytes = sum(np.asarray(each).nbytes for each in arrays)
                self._shelf.offer(place, _Blocks({node.readings: computed}, nbytes))
            return computed

        return replace(answer, block=block)

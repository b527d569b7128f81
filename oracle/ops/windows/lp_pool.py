"""LpPool."""

from typing import Any

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import Sums, summed
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.windows.pool import Pool, fold_taps
from opverify.types.dtypes import Array


class LpPool(Pool, ops=["LpPool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.p: int = node.attributes["p"]
        if self.p < 1:
            node.refuse("p", f"must be 1 or more, not {self.p}")

    @classmethod
    def draw_options(cls, generator: CaseGenerator) -> dict[str, Any]:
        return {"p": generator.pick([2, 2, 1, 3, 4], "p")}

    def _norms(self, chunk: Chunk, x: Array) -> Array:
        """A norm of norms is the norm of all. Each is scaled by its largest element, so that no power overflows."""
        for shape, taps in self.passes(chunk):
            largest, sums = fold_taps(x, shape, taps, np.maximum, 0), np.zeros(shape)
            for target, source in taps:
                sums[target] += (x[source] / largest[target]) ** self.p
            x = np.where((largest > 0) & (largest < np.inf), largest * sums ** (1 / self.p), largest)
        return x

    def answers(self) -> list[Answer]:
        whole, precision, p = self.x.numpy(), self.precision(), self.p

        def block(chunk: Chunk, bounded: bool) -> Block:
            norms = self._norms(chunk, np.abs(whole[self.reach(chunk)].astype(np.float64)))
            if not bounded:
                return Block(norms)

            def losses() -> Losses:
                return self.losses(chunk, precision, lambda x, positions: (np.abs(x) / norms.flat[positions]) ** p)

            ones = np.ones(norms.shape if self.node.second_look else ())
            result = functions.p_norm(norms, p, self.terms, summed(precision, Sums(ones, ones, self.terms, losses)))
            return result.overflowing_at(lambda: np.isinf(norms), NON_FINITE_SPREADS).block(self.x.dtype)

        return [self.with_open_windows(Answer(self.outputs[0], block))]
